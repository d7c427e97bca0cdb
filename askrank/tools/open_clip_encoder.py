"""An encoder from open_clip."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PIL.Image import Image

from askrank.runtime.model_queue import run_on_model_thread
from askrank.tools.extras import import_extra, loading, one_device
from askrank.tools.protocols import Card, Vectors
from askrank.tools.special_tokens import escape_special_tokens
from askrank.tools.unloading import unload
from askrank.tools.windows import embed_whole, l2_normalize
from askrank.values.errors import ModelError
from askrank.values.paths import expand_path
from askrank.values.settings import Settings

_BATCH_SIZE = 32


@dataclass(frozen=True)
class _Loaded:
    model: Any
    preprocess: Any
    tokenizer: Any
    device: str
    card: Card


class OpenClipEncoder:
    """Embeds pictures and texts in one space.

    `name` is ARCHITECTURE:WEIGHTS (a tag or a file), hf-hub:ID or local-dir:FOLDER.
    """

    def __init__(self, name: str, settings: Settings, device: str | None = None) -> None:
        self._name, self._settings, self._device = name, settings, device
        self._label = f"open_clip:{name}"

    async def warm(self) -> None:
        """Load the weights."""
        await self._ready()

    async def close(self) -> None:
        """Free the weights. The next call loads them again."""
        await unload(self, ["_loaded"])

    async def card(self) -> Card:
        return (await self._ready()).card

    async def side(self) -> int:
        return int(np.max((await self._ready()).model.visual.preprocess_cfg["size"]))

    async def scale(self) -> float:
        return float((await self._ready()).model.logit_scale.detach().exp())

    async def embed_pictures(self, pictures: Sequence[Image]) -> Vectors:
        return await run_on_model_thread(lambda: self._embed_pictures(pictures))

    async def embed_texts(self, texts: Sequence[str]) -> Vectors:
        return await run_on_model_thread(lambda: self._embed_texts(texts), short=len(texts) <= _BATCH_SIZE)

    async def _ready(self) -> _Loaded:
        return vars(self).get("_loaded") or await run_on_model_thread(lambda: self._loaded, short=True)

    def _embed_pictures(self, pictures: Sequence[Image]) -> Vectors:
        import torch

        loaded = self._loaded
        return self._run(
            loaded.model.encode_image, pictures, lambda batch: torch.stack([*map(loaded.preprocess, batch)])
        )

    def _embed_texts(self, texts: Sequence[str]) -> Vectors:
        model, tokenizer = self._loaded.model, self._loaded.tokenizer
        return embed_whole(
            [escape_special_tokens(text) for text in texts],
            fits=lambda text: len(tokenizer.encode(text, add_special_tokens=True)) <= tokenizer.context_length,
            embed=lambda windows: self._run(model.encode_text, windows, tokenizer),
        )

    def _run(self, encode: Any, inputs: Sequence[Any], to_tensor: Callable[[Any], Any]) -> Vectors:
        import torch

        device = self._loaded.device
        half = {"bfloat16": torch.bfloat16, "float16": torch.float16}.get(self._settings.precision)
        batches = [inputs[start : start + _BATCH_SIZE] for start in range(0, len(inputs), _BATCH_SIZE)]
        with torch.inference_mode(), torch.autocast(torch.device(device).type, half, enabled=bool(half)):
            rows = [encode(to_tensor(batch).to(device)) for batch in batches]
        return l2_normalize(torch.cat(rows).float().cpu().numpy())

    @cached_property
    def _loaded(self) -> _Loaded:
        open_clip = import_extra("open_clip", "open-clip", self._label)
        device = one_device(self._device)
        with loading(self._label):
            name, weights = self._source(open_clip)
            # With the wrong activation for its weights, open_clip only warns.
            quick = bool(weights and open_clip.get_pretrained_cfg(name, weights).get("quick_gelu"))
            # create_model_and_transforms would go on with random weights.
            model, preprocess = open_clip.create_model_from_pretrained(name, weights, force_quick_gelu=quick)
            tokenizer = open_clip.get_tokenizer(name)
            card = Card(self._label, f"{_fingerprint(model)}-{self._settings.precision}", vision=True)
            return _Loaded(model.to(device).eval(), preprocess, tokenizer, device, card)

    def _source(self, open_clip: Any) -> tuple[str, str | None]:
        head, _, rest = self._name.partition(":")
        if head in {"hf-hub", "local-dir"}:
            return f"{head}:{expand_path(rest) if head == 'local-dir' else rest}", None
        architecture = head.replace("/", "-")
        if architecture not in open_clip.list_models():
            raise ModelError(
                f"open_clip has no architecture {head}. Name the model as open_clip:ARCHITECTURE:WEIGHTS, "
                "open_clip:hf-hub:ID or open_clip:local-dir:FOLDER."
            )
        if not rest:
            tags = ", ".join([*open_clip.list_pretrained_tags_by_model(architecture), "or a checkpoint's path"])
            raise ModelError(f"{self._label} names no weights. Write {self._label}:WEIGHTS, with one of: {tags}.")
        return architecture, rest


def _fingerprint(model: Any) -> str:
    """Hash a sample from every tensor, since open_clip does not say which file it loaded."""
    digest = hashlib.sha256(repr(model.visual.preprocess_cfg).encode())
    for tensor in model.state_dict().values():
        digest.update(tensor.flatten()[:: tensor.numel() // 256 + 1].float().numpy().tobytes())
    return digest.hexdigest()[:12]
