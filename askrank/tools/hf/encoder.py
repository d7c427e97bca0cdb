"""A CLIP-like encoder through transformers."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from PIL.Image import Image

from askrank.runtime import model_queue
from askrank.tools.hf.loading import network, revision
from askrank.tools.hf.local import Local
from askrank.tools.hf.quantize import quantize_siglip, quantize_vision
from askrank.tools.protocols import Card, Vectors
from askrank.tools.windows import embed_whole, l2_normalize
from askrank.values.errors import ModelError


class TransformersEncoder(Local):
    _scale: float | None = None

    async def side(self) -> int:
        await self.card()
        return int(getattr(self._config.vision_config, "image_size", 384))

    async def scale(self) -> float:
        await self.card()
        self._scale = self._scale or await model_queue.alone(lambda: math.exp(self._network.logit_scale.item()))
        return self._scale

    async def embed_pictures(self, pictures: Sequence[Image]) -> Vectors:
        await self.card()
        return await model_queue.batched(self._embed_pictures, pictures, self._batch)

    async def embed_texts(self, texts: Sequence[str]) -> Vectors:
        await self.card()
        # SigLIP was trained on lower case.
        return await model_queue.alone(
            lambda: embed_whole([text.lower() for text in texts], self._fits, self._embed_texts)
        )

    def _describe(self, config: Any) -> Card:
        if not hasattr(config, "vision_config") or not hasattr(config, "text_config"):
            raise ModelError(f"{self._name} does not embed both pictures and texts. Choose a CLIP or SigLIP model.")
        # The number format is left out: it moves a vector too little to call for a new index.
        return Card(f"hf:{self._name}", revision(self._name), vision=True)

    @property
    def _batch(self) -> int:
        return 1 if self._where.device == "cpu" else 64  # on a CPU, larger batches only outgrow its cache

    @cached_property
    def _network(self) -> Any:
        to_quantize = _encoders_of if self._int8 else None
        return network(transformers.AutoModel, self._name, self._settings, self._where, to_quantize)

    @property
    def _int8(self) -> bool:
        """SigLIP 2 at a fixed resolution is of this type too."""
        return bool(self._where.int8 and self._config.model_type == "siglip")

    @cached_property
    def _vision(self) -> Any:
        if self._int8:
            # Its vectors are the scores, and rotating every layer halves their error.
            quantize_vision(self._network.vision_model, self._where.dtype, rotate_all=True)
        # With frozen weights, torch copies the pooling head's matrix once for each patch: four times the whole cost.
        self._network.requires_grad_(True)
        return self._network.get_image_features

    @cached_property
    def _text(self) -> Any:
        if self._int8:
            quantize_siglip(self._network.text_model.encoder, self._where.dtype)
        return self._network.get_text_features

    @cached_property
    def _processor(self) -> Any:
        return self._load(transformers.AutoProcessor)

    @torch.inference_mode()
    def _embed_pictures(self, jobs: list[Sequence[Image]]) -> list[Vectors]:
        pictures = [picture for job in jobs for picture in job]
        rows = []
        for start in range(0, len(pictures), self._batch):
            inputs = self._processor.image_processor(pictures[start : start + self._batch], return_tensors="pt")
            rows.append(self._vision(**inputs.to(self._network.device, self._where.dtype)).pooler_output)
        return np.split(l2_normalize(torch.cat(rows).float().cpu().numpy()), np.cumsum([len(job) for job in jobs])[:-1])

    def _tokens(self, texts: list[str], **options: Any) -> Any:
        return self._processor.tokenizer(texts, split_special_tokens=True, verbose=False, **options)

    def _fits(self, text: str) -> bool:
        return bool(len(self._tokens([text])["input_ids"][0]) <= self._config.text_config.max_position_embeddings)

    @torch.inference_mode()
    def _embed_texts(self, texts: list[str]) -> Vectors:
        length = self._config.text_config.max_position_embeddings
        tokens = self._tokens(texts, padding="max_length", max_length=length, return_attention_mask=True)
        ids = torch.tensor(tokens["input_ids"], device=self._network.device)
        mask = torch.tensor(tokens["attention_mask"], device=self._network.device)
        # SigLIP pools at the last position, and was trained to attend to its padding.
        masked = not self._config.model_type.startswith("siglip")
        rows = [
            self._text(input_ids=some_ids, attention_mask=some_mask if masked else None).pooler_output
            for some_ids, some_mask in zip(ids.split(16), mask.split(16), strict=True)
        ]
        vectors: Vectors = torch.cat(rows).float().cpu().numpy()
        return vectors


def _encoders_of(network: Any) -> list[Any]:
    return [network.vision_model.encoder, network.text_model.encoder]
