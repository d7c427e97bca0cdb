"""A language or vision-language model through transformers."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch
import transformers
from cachetools import LRUCache
from PIL.Image import Image
from transformers.models.auto import modeling_auto

from askrank.runtime import model_queue
from askrank.storage.cache import Cache, key_of
from askrank.tools.hf.adapter import merge_adapter, read_adapter
from askrank.tools.hf.chat import Chat, shared_start
from askrank.tools.hf.loading import AUTOMATIC_FORMATS, network, revision
from askrank.tools.hf.local import Local
from askrank.tools.hf.packed import Opening, Packed, can_pack
from askrank.tools.hf.plain import ask_plainly
from askrank.tools.hf.tower import Tower, int8_towers
from askrank.tools.hf.tree import Tree
from askrank.tools.protocols import Card, Check, MediaInput, Reply, Request, Write
from askrank.values.errors import CallError, ModelError
from askrank.values.settings import Settings

_BATCH = 24
_PREFIX_TOKENS = {"cpu": 3_000, "accelerator": 12_000}
"""The keys and values of this many prefix tokens stay in memory: on a CPU, at most 250 MB for the default model."""


@dataclass(frozen=True)
class _Job:
    requests: Sequence[Request]
    opening: Opening | None = None
    frames: list[Image] = field(default_factory=list)
    times: tuple[float, ...] = ()


class TransformersModel(Local):
    def __init__(self, name: str, settings: Settings, place: str | None = None) -> None:
        super().__init__(name, settings, place)
        self._cache = Cache(settings.cache_gigabytes)
        tokens = _PREFIX_TOKENS["cpu" if self._where.device == "cpu" else "accelerator"]
        self._hot: LRUCache[Any, Opening] = LRUCache(tokens, lambda opening: min(_tokens_in(opening), tokens))
        self._batch, self._drift = _BATCH, 0.0

    async def ask(self, requests: Sequence[Request], view: MediaInput | None = None) -> list[Reply]:
        card = await self.card()
        if view and not card.vision:
            raise ModelError(f"{self._name} cannot see pictures. Choose a vision-language model.")
        if not view:
            job = _Job(requests)
        elif can_pack(self._config):
            job = _Job(requests, await self.open(view))
        else:
            job = _Job(requests, frames=await self._read(view), times=view.times)
        replies = zip(requests, await model_queue.batched(self._answer, job, self._batch), strict=True)
        return [
            replace(reply, value=reply.value - self._drift) if isinstance(request, Check) and reply.value else reply
            for request, reply in replies
        ]

    async def open(self, view: MediaInput) -> Opening:
        """The prefix that shows `view`: from memory, from the cache, or else through the vision tower."""
        await self.card()
        key = self.features_key(view)
        kept = await asyncio.to_thread(self._cache.get, key)
        frames = [] if kept else await self._read(view)
        return await model_queue.alone(partial(self._open, key, view, kept, frames))

    def features_key(self, view: MediaInput) -> str:
        """Under which the cache keeps the tower's output for `view`."""
        return key_of("features", self._name, self._vision_revision, *view.key)

    def cool(self) -> None:
        """Drop the prefixes that are held in memory."""
        self._hot.clear()

    @cached_property
    def network(self) -> Any:
        loader = transformers.AutoModelForImageTextToText if self._sees else transformers.AutoModelForCausalLM
        int8 = self._where.int8 and can_pack(self._config)
        loaded = network(loader, self._name, self._settings, self._where, _int8_parts if int8 else None)
        if self._settings.adapter:
            merge_adapter(loaded, self._name, self._settings.adapter, self._where.dtype)
        return loaded

    @cached_property
    def chat(self) -> Chat:
        processor = self._load(transformers.AutoProcessor)
        return Chat(self._name, processor, self._config, self.network.generation_config, self._settings.resolution)

    @cached_property
    def packed(self) -> Packed:
        return Packed(self.network, self.chat, int8=self._where.int8)

    @cached_property
    def _tower(self) -> Tower:
        # Whoever sets a resolution is after fine detail.
        merge_tokens = self._settings.resolution is None
        return Tower(self.network, self.chat, video=self._has_video, int8=self._where.int8, merge_tokens=merge_tokens)

    @cached_property
    def _sees(self) -> bool:
        kind, remote = self._config.model_type, getattr(self._config, "auto_map", None) or {}
        if kind in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES or "AutoModelForImageTextToText" in remote:
            return True
        if kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or "AutoModelForCausalLM" in remote:
            return False
        raise ModelError(f"{self._name} is a {kind} model, and writes no text. Choose a vision-language model.")

    @cached_property
    def _has_video(self) -> bool:
        return self._config.model_type == "smolvlm" or getattr(self._config, "video_token_id", None) is not None

    @cached_property
    def _vision_revision(self) -> str:
        return self._revision_in(self._where.precision)

    def _revision_in(self, number_format: str) -> str:
        side = f"+{self._settings.resolution}px" if self._settings.resolution else ""
        return f"{revision(self._name)}+{number_format}{side}"

    def _describe(self, config: Any) -> Card:
        adapter = self._settings.adapter
        self._drift = read_adapter(adapter).drift if adapter else 0.0
        tuning = f"+adapter-{revision(adapter)}" if adapter else ""
        others = AUTOMATIC_FORMATS if self._settings.precision == "auto" else ()
        return Card(
            f"hf:{self._name}",
            self._vision_revision + tuning,
            self._sees,
            log_probabilities=True,
            likelihood=True,
            other_formats=tuple(self._revision_in(number_format) + tuning for number_format in others),
        )

    async def _read(self, view: MediaInput) -> list[Image]:
        # A squashing model fills its square from the shorter side; others pay for each pixel.
        usual = 1024 if self._config.model_type == "smolvlm" else 448 if view.times else 768
        return await asyncio.to_thread(view.read, self._settings.resolution or usual)

    @torch.inference_mode()
    def _open(self, key: str, view: MediaInput, features: bytes | None, frames: list[Image]) -> Opening:
        if key not in self._hot:  # another query may have wanted the same picture at the same moment
            if not features:
                try:
                    features = self._tower.features(frames, view.times)
                except torch.OutOfMemoryError as error:
                    self.cool()
                    raise CallError(f"{self._name} ran out of memory. Lower the resolution or the frames.") from error
                self._cache.put(key, features, view.digest)
            self._hot[key] = self._tower.opening(features, view.times)
        return self._hot[key]

    @torch.inference_mode()
    def _answer(self, jobs: list[_Job], *, again: bool = True) -> Sequence[list[Reply] | Exception]:
        """A batch that fails is halved, until the job at fault fails alone."""
        half = len(jobs) // 2
        failure: Exception
        try:
            return self._answer_together(jobs)
        except torch.OutOfMemoryError:
            self.cool()
            self._batch = min(self._batch, half or self._batch)
            failure = CallError(f"{self._name} ran out of memory. Use a smaller model, resolution or query.")
        except Exception as error:
            if isinstance(error, ModelError) and not isinstance(error, CallError):
                raise
            failure, again = error, False
        if half:
            return [*self._answer(jobs[:half]), *self._answer(jobs[half:])]
        # The prefixes that were just dropped may have made room.
        return self._answer(jobs, again=False) if again else [failure]

    def _answer_together(self, jobs: list[_Job]) -> list[list[Reply]]:
        if not can_pack(self._config):
            ask = partial(ask_plainly, self.network, self.chat, video=self._has_video)
            return [[ask(request, job.frames, job.times) for request in job.requests] for job in jobs]
        openings = [[job.opening or self._words(request) for request in job.requests] for job in jobs]
        trees = [{opening: Tree(opening.prefix) for opening in own} for own in openings]
        readers = [
            [self.packed.reader(planted[opening], opening, r) for opening, r in zip(own, job.requests, strict=True)]
            for job, own, planted in zip(jobs, openings, trees, strict=True)
        ]
        replies = self.packed.read([pair for own in readers for pair in own])
        return [[replies[reader] for _, reader in own] for own in readers]

    def _words(self, request: Request) -> Opening:
        """Without a picture, the prefix is the prompt's fixed start: its instructions and examples."""
        before, after = self.chat.frame(request)
        fixed = (
            request.prompt.rpartition(request.draft_text)[0]
            if isinstance(request, Write) and request.draft_text
            else ""
        )
        start, whole = (self.chat.encode(before + self.chat.plain(t), start=True) for t in (fixed, request.prompt))
        ids = tuple(start[: shared_start(start, whole)][:-1]) if fixed else ()
        if not ids:
            return Opening(None, before, after)
        if ids not in self._hot:
            self._hot[ids] = Opening(self.packed.fixed_words(ids), before, after)
        return self._hot[ids]


def _int8_parts(network: Any) -> list[Any]:
    towers = [tower.encoder for tower in int8_towers(network)]
    return [network.get_decoder().layers, network.get_output_embeddings(), *towers]


def _tokens_in(opening: Opening) -> int:
    return len(opening.prefix.embeddings) if opening.prefix else 1
