"""Run many mixed queries at once, with faults and cancellations, and watch that none is lost and memory stays flat.

    python -m benchmarks.soak [--queries 2000] [--real]

By default the models are the tests' tiny random-weight ones, on the real back end, so that it takes minutes.
"""

import argparse
import asyncio
import os
import random
import statistics
import tempfile
from collections import Counter
from pathlib import Path

import av
import psutil

from askrank import Library, Reranker
from askrank.values.errors import CallError, ModelError
from tests import tiny
from tests.fakes import COLOURS, ColourEncoder, WordScorer, swatch, swatches

AT_ONCE = 16
FORMS = ["{}", "a {} thing on a table", "find me photos of something {}", "Which one is {}?", "It is {}. " * 30]


class Faulty:
    """Fails one look in twenty."""

    def __init__(self, model, rng):
        self.model, self.rng, self.card = model, rng, model.card

    async def ask(self, requests, view=None):
        if self.rng.random() < 0.05:
            raise CallError("An injected fault.")
        return await self.model.ask(requests, view)


def media(folder):
    files = swatches(folder)
    with av.open(folder / "clip.mp4", "w") as file:
        stream = file.add_stream("libx264", rate=1, width=64, height=48)
        for colour in COLOURS:
            file.mux(stream.encode(av.VideoFrame.from_image(swatch(colour))))
        file.mux(stream.encode())
    (folder / "broken.jpg").write_bytes(b"broken")
    return [*files, str(folder / "clip.mp4"), str(folder / "broken.jpg")]


async def soak(scratch, count, real):
    rng, files = random.Random(0), media(scratch / "media")
    base = Reranker(cache_gigabytes=0.001, **{} if real else {"model": f"hf:{tiny.save('smolvlm', scratch / 'tiny')}"})
    settings = {"model": Faulty(base.models["model"], rng), "scorer": WordScorer(), "cache_gigabytes": 0.001}
    settings |= {
        "encoder": base.models.encoder if real else ColourEncoder(),
        "description_tokens": 4,
        "answer_tokens": 2,
    }
    rerankers = [Reranker(recipe=recipe, max_looks=2, **settings) for recipe in ("verify", "visa")]
    libraries = [Library(scratch / "media", reranker) for reranker in rerankers]
    numbers, outcomes, memory = iter(range(count)), Counter(), []

    async def one(number):
        query = rng.choice(FORMS).replace("{}", rng.choice(COLOURS)) + f" {number}"
        library = libraries[rng.random() < 0.2]
        if rng.random() < 0.5:
            return len(await library.asearch(query, 20)) == len(files) - 1
        return len(await library.reranker.arerank(query, [*files, swatch("red")])) == len(files)

    async def work():
        for number in numbers:
            try:
                async with asyncio.timeout(rng.uniform(0, 0.3) if rng.random() < 0.05 else 600) as clock:
                    patient = clock.when() > asyncio.get_running_loop().time() + 1
                    outcomes["ranked whole" if await one(number) else "LOST A CANDIDATE"] += 1
            except TimeoutError:
                outcomes["LOST: hung" if patient else "cancelled"] += 1
            except ModelError as error:
                outcomes["every look failed, and it said so" if "injected" in str(error) else f"LOST: {error}"] += 1
            memory.append(psutil.Process().memory_info().rss / 1e6)

    await asyncio.gather(*(work() for _ in range(AT_ONCE)))
    print(f"{count} queries, {AT_ONCE} at a time:", dict(outcomes))
    quarters = [statistics.median(memory[part * count // 4 : (part + 1) * count // 4]) for part in range(4)]
    print("Memory in each quarter of the run, MB:", ", ".join(f"{size:.0f}" for size in quarters))
    return not any(outcome.startswith("LOST") for outcome in outcomes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--queries", type=int, default=2000)
    parser.add_argument("--real", action="store_true", help="use the default models")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ASKRANK_HOME"] = f"{folder}/home"
        raise SystemExit(not asyncio.run(soak(Path(folder), args.queries, args.real)))
