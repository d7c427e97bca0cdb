"""Queries and files that several benchmarks use."""

import json

from PIL import Image

WARM_UP = "a person standing next to a tree"


def labelled(folder, count, offset=0):
    """Evenly spaced queries of a development set."""
    every = [json.loads(line) for line in (folder / "queries.jsonl").read_text().splitlines()]
    return [every[index * len(every) // count + offset] for index in range(count)]


def camera_photos(files, folder):
    """12-megapixel copies. Noise gives them a camera's size, and so a camera's decoding time."""
    folder.mkdir()
    noise = Image.effect_noise((1000, 750), 40).resize((4000, 3000), Image.NEAREST).convert("RGB")
    for path in files:
        photo = Image.open(path).convert("RGB").resize(noise.size)
        Image.blend(photo, noise, 0.15).save(folder / f"{path.stem}.jpg", quality=92)
    return folder


def forget(reranker):
    """Nothing about any picture or query is kept. The prompts' fixed starts stay, as in any warm process."""
    reranker.cache.clear()
    cool(reranker)


def cool(reranker):
    reranker.models["model"].clear_prefix_cache(keep_text=True)
