"""A text scorer from FlagEmbedding. Its kind is read from the model's own files, as FlagAuto* know only some names."""

import json
import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

from askrank.runtime.model_queue import alone
from askrank.tools.extras import import_extra, loading, one_device
from askrank.tools.pooling import model_file, model_json, pooling_of
from askrank.tools.protocols import Card
from askrank.tools.special_tokens import plain_words
from askrank.tools.windows import embed_whole
from askrank.values.errors import CallError, ModelError
from askrank.values.settings import Settings
from askrank.values.text import read_text

Score: TypeAlias = Callable[[str, list[str]], Sequence[float]]

# The library runs its first batch twice, to see whether it fits, so a small one wastes least.
_BATCH = 4
_LEAST_TEXT_TOKENS = 32
_INSTRUCTION_TOKENS = 64


class FlagScorer:
    """`name` is a model's ID or folder: a cross-encoder, an LLM reranker or an embedder. `place` is a device."""

    def __init__(self, name: str, settings: Settings, place: str | None = None) -> None:
        self._name, self._label, self._settings, self._place = name, f"flag:{name}", settings, place

    async def card(self) -> Card:
        return vars(self).get("_card") or await alone(lambda: self._card)

    async def score(self, query: str, texts: Sequence[str]) -> list[float]:
        if not texts:
            return []
        scores = await alone(lambda: self._score(plain_words(query), [plain_words(text) for text in texts]))
        return [float(score) for score in scores]

    @cached_property
    def _card(self) -> Card:
        """It loads no weights, so that a run whose scores are all cached never does."""
        from askrank.tools.hf.loading import revision

        _ = self._config  # The revision is read from its place in the hub's cache.
        return Card(self._label, f"{revision(self._name)}-{self._precision}")

    @cached_property
    def _config(self) -> Path:
        if found := model_file(self._name, "config.json"):
            return found
        raise ModelError(f"{self._label} has no config.json. Name a model's ID or its folder.")

    @cached_property
    def _precision(self) -> str:
        if one_device(self._place) == "cpu":
            return "float32"
        return {"auto": "float16", "int8": "float16"}.get(self._settings.precision, self._settings.precision)

    @cached_property
    def _score(self) -> Score:
        flag = import_extra("FlagEmbedding", "flag", self._label)
        config = json.loads(read_text(self._config))
        architecture = (config.get("architectures") or [""])[0]
        longest = min(config.get("max_position_embeddings", 514) - 2, 8192)  # RoBERTa reserves two positions.
        with loading(self._label):
            if config.get("model_type") == "cost_wise_gemma":
                from askrank.tools.flag.lightweight import LightweightReranker
                from askrank.tools.hf.loading import placement

                where = placement(self._place, self._precision)
                light = LightweightReranker(self._name, config, self._settings, where)
                return partial(self._score_pairs, light, longest - _INSTRUCTION_TOKENS)
            if "start_layer" in config:
                raise ModelError(f"FlagEmbedding cannot run {self._label} on transformers 5. Choose another scorer.")
            if architecture.endswith("ForSequenceClassification"):
                reranker = self._open(flag.FlagReranker)
                if reranker.model.config.num_labels != 1:
                    raise ModelError(f"{self._label} sorts texts into classes and gives no score. Choose a reranker.")
                return partial(self._score_pairs, reranker, longest)
            if architecture.endswith("ForCausalLM") and not model_json(self._name, "1_Pooling/config.json"):
                return partial(self._score_pairs, self._open(flag.FlagLLMReranker), longest - _INSTRUCTION_TOKENS)
            return self._embedder(flag, longest)

    def _score_pairs(self, reranker: Any, longest: int, query: str, texts: list[str]) -> Sequence[float]:
        longest = min(longest, reranker.tokenizer.model_max_length)
        if (length := len(reranker.tokenizer.tokenize(query))) > longest - _LEAST_TEXT_TOKENS:
            raise CallError(
                f"{self._label} reads {longest} tokens, and the query alone has {length}. "
                "Shorten it, or choose a scorer that reads more."
            )
        # Left to itself, the library cuts the query at three quarters of the length.
        scores: Sequence[float] = reranker.compute_score(
            [(query, text) for text in texts], max_length=longest, query_max_length=longest
        )
        return scores

    def _embedder(self, flag: Any, longest: int) -> Score:
        pooling = pooling_of(self._name)
        last = pooling == "lasttoken"
        model = self._open(flag.FlagLLMModel) if last else self._open(flag.FlagModel, pooling_method=pooling)
        longest = model_json(self._name, "sentence_bert_config.json").get("max_seq_length") or longest
        prompts = model_json(self._name, "config_sentence_transformers.json").get("prompts") or {}
        before_query = prompts.get("query") or ""
        before_text = prompts.get("document") or prompts.get("passage") or ""

        def embed(before: str, texts: list[str]) -> Any:
            # Some tokenizers make no token at all of an empty text, and the model then fails.
            return model.encode([before + text or "." for text in texts], max_length=longest)

        def fits(text: str) -> bool:
            return len(model.tokenizer.tokenize(before_query + text)) + 2 <= int(longest)

        def score(query: str, texts: list[str]) -> Any:
            return embed(before_text, texts) @ embed_whole([query], fits, partial(embed, before_query))[0]

        return score

    def _open(self, kind: Any, **options: Any) -> Any:
        opened = kind(
            self._name,
            devices=one_device(self._place),  # Given several, it starts a process for each.
            use_fp16=self._precision == "float16",
            trust_remote_code=self._settings.trust_remote_code,
            batch_size=_BATCH,
            **options,
        )
        if self._precision == "bfloat16":
            opened.model.bfloat16()
        opened.tokenizer.truncation_side = "right"
        opened.tokenizer.pad_token = opened.tokenizer.pad_token or opened.tokenizer.eos_token
        # It has no switch for its progress bars, which would land in the middle of the results.
        vars(sys.modules[kind.__module__]).update(tqdm=lambda steps, **_: steps, trange=lambda *span, **_: range(*span))
        return opened
