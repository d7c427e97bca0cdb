"""A CLIP-like encoder through transformers."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from PIL.Image import Image

from askrank.tools import worker
from askrank.tools.hf.attention import TOWER
from askrank.tools.hf.int8 import quantise_vision
from askrank.tools.hf.loading import network, placement, pretrained, revision
from askrank.tools.protocols import Card, Vectors
from askrank.tools.windows import embed_whole, unit
from askrank.values.errors import ModelError
from askrank.values.settings import Settings


class TransformersEncoder:
    def __init__(self, name: str, settings: Settings, place: str | None = None) -> None:
        self._name, self._settings = name, settings
        self._where = placement(place, settings.precision)
        # On a CPU, larger batches only outgrow its cache.
        self._batch = 1 if self._where.device == "cpu" else 64
        self._known: Card | None = None
        self._scale: float | None = None

    async def card(self) -> Card:
        self._known = self._known or await worker.alone(self._describe)
        return self._known

    async def side(self) -> int:
        await self.card()
        return int(getattr(self._config.vision_config, "image_size", 384))

    async def scale(self) -> float:
        self._scale = self._scale or await worker.alone(lambda: math.exp(self._network.logit_scale.item()))
        return self._scale

    async def embed_pictures(self, pictures: Sequence[Image]) -> Vectors:
        return await worker.batched(self._embed_pictures, pictures, self._batch)

    async def embed_texts(self, texts: Sequence[str]) -> Vectors:
        # SigLIP was trained on lower case.
        return await worker.alone(lambda: embed_whole([text.lower() for text in texts], self._fits, self._embed_texts))

    @cached_property
    def _config(self) -> Any:
        config = pretrained(transformers.AutoConfig, self._name, self._settings)
        if not hasattr(config, "vision_config") or not hasattr(config, "text_config"):
            raise ModelError(f"{self._name} does not embed both pictures and texts. Choose a CLIP or SigLIP model.")
        return config

    @cached_property
    def _network(self) -> Any:
        return network(transformers.AutoModel, self._name, self._settings, self._where)

    @cached_property
    def _vision(self) -> Any:
        if self._where.int8 and self._config.model_type == "siglip":
            quantise_vision(self._network.vision_model.encoder)
            self._network.vision_model.config._attn_implementation = TOWER
        # With frozen weights, torch copies the pooling head's matrix once for each patch: four times the whole cost.
        self._network.requires_grad_(True)
        return self._network.get_image_features

    @cached_property
    def _processor(self) -> Any:
        return pretrained(transformers.AutoProcessor, self._name, self._settings)

    def _describe(self) -> Card:
        # The number format is left out: it moves a vector too little to call for a new index.
        return Card(f"hf:{self._name}", self._config and revision(self._name), vision=True)

    @torch.inference_mode()
    def _embed_pictures(self, jobs: list[Sequence[Image]]) -> list[Vectors]:
        pictures = [picture for job in jobs for picture in job]
        rows = []
        for start in range(0, len(pictures), self._batch):
            inputs = self._processor.image_processor(pictures[start : start + self._batch], return_tensors="pt")
            rows.append(self._vision(**inputs.to(self._network.device, self._network.dtype)).pooler_output)
        return np.split(unit(torch.cat(rows).float().cpu().numpy()), np.cumsum([len(job) for job in jobs])[:-1])

    def _tokens(self, texts: list[str], **options: Any) -> Any:
        return self._processor.tokenizer(texts, split_special_tokens=True, verbose=False, **options)

    def _fits(self, text: str) -> bool:
        return bool(len(self._tokens([text])["input_ids"][0]) <= self._config.text_config.max_position_embeddings)

    @torch.inference_mode()
    def _embed_texts(self, texts: list[str]) -> Vectors:
        # SigLIP pools at the last position, so it needs the padding that it was trained with.
        length = self._config.text_config.max_position_embeddings
        ids = self._tokens(texts, padding="max_length", max_length=length, return_tensors="pt")["input_ids"]
        rows = [self._network.get_text_features(part.to(self._network.device)).pooler_output for part in ids.split(16)]
        vectors: Vectors = torch.cat(rows).float().cpu().numpy()
        return vectors
