"""A text scorer through transformers: a cross-encoder, or a sentence embedder."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
import transformers

from askrank.runtime import model_queue
from askrank.tools.hf.loading import network, revision
from askrank.tools.hf.local import Local
from askrank.tools.pooling import pooling_of
from askrank.tools.protocols import Card, Vectors
from askrank.tools.windows import embed_whole, windows
from askrank.values.errors import ModelError
from askrank.values.settings import Settings


class TransformersScorer(Local):
    """The model's configuration says which of the two it is."""

    def __init__(self, name: str, settings: Settings, place: str | None = None) -> None:
        # These models are small, and 16 bits would round close scores into ties.
        super().__init__(name, settings.model_copy(update={"precision": "float32"}), place)

    async def score(self, query: str, texts: Sequence[str]) -> list[float]:
        await self.card()
        return await model_queue.alone(lambda: self._score(query, list(texts))) if texts else []

    async def embed_texts(self, texts: Sequence[str]) -> Vectors:
        """Rows of unit length."""
        await self.card()
        return await model_queue.alone(lambda: self._embed_whole(texts))

    def _describe(self, config: Any) -> Card:
        if hasattr(config, "vision_config") or not hasattr(config, "max_position_embeddings"):
            raise ModelError(f"{self._name} does not score texts. Choose a cross-encoder or a sentence embedder.")
        return Card(f"hf:{self._name}", revision(self._name))

    @cached_property
    def _crosses(self) -> bool:
        return any(name.endswith("ForSequenceClassification") for name in self._config.architectures or ())

    @cached_property
    def _network(self) -> Any:
        loader = transformers.AutoModelForSequenceClassification if self._crosses else transformers.AutoModel
        return network(loader, self._name, self._settings, self._where)

    @cached_property
    def _pooling(self) -> str:
        return pooling_of(self._name)

    @cached_property
    def _tokenizer(self) -> Any:
        return self._load(transformers.AutoTokenizer, split_special_tokens=True)

    @cached_property
    def _length(self) -> int:
        return int(min(self._tokenizer.model_max_length, self._config.max_position_embeddings))

    def _count(self, text: str) -> int:
        return len(self._tokenizer(text, verbose=False)["input_ids"])

    def _run(self, *columns: list[str], cut: str) -> tuple[Any, torch.Tensor]:
        inputs = self._tokenizer(*columns, padding=True, truncation=cut, max_length=self._length, return_tensors="pt")
        return self._network(**inputs.to(self._network.device)), inputs["attention_mask"]

    @torch.inference_mode()
    def _score(self, query: str, texts: list[str]) -> list[float]:
        if not self._crosses:
            vectors = self._embed_whole([query, *texts])
            return [float(score) for score in vectors[1:] @ vectors[0]]
        # A long query is scored a window at a time, so that half of the length is always left for the text.
        parts = windows(query, lambda part: self._count(part) <= self._length // 2)
        logits = [self._run([part] * len(texts), texts, cut="only_second")[0].logits[:, -1] for part in parts]
        return [float(score) for score in torch.stack(logits).mean(0)]

    def _embed_whole(self, texts: Sequence[str]) -> Vectors:
        if self._crosses:
            raise ModelError(f"{self._name} is a cross-encoder, and makes no embeddings. Choose a sentence embedder.")
        return embed_whole(texts, lambda text: self._count(text) <= self._length, self._embed)

    @torch.inference_mode()
    def _embed(self, texts: list[str]) -> Vectors:
        output, mask = self._run(texts, cut="longest_first")
        place = mask.cumsum(1)
        kept = {"mean": mask, "cls": mask * (place == 1), "lasttoken": mask * (place == place[:, -1:])}[self._pooling]
        vectors: Vectors = (output.last_hidden_state * kept[..., None]).sum(1).cpu().numpy()
        return vectors
