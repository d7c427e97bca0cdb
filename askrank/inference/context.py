"""What a node has to work with: settings, prompts, and the models, behind the cache and on the record."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from askrank.inference.dense import DenseEncoder
from askrank.inference.media_input import laid_out, media_input_of
from askrank.inference.replies import checked_replies, checked_scores
from askrank.inference.reply_cache import ReplyCache
from askrank.inference.retriever import Retriever
from askrank.prompts.loader import Prompts
from askrank.runtime.single_flight import SingleFlight
from askrank.storage.cache import Cache, key_of
from askrank.storage.weights import FusionStore
from askrank.tools.protocols import Card, Check, Likelihood, MediaInput, Reply, Request
from askrank.tools.registry import Models
from askrank.trace.callbacks import child_runs
from askrank.values.candidate import Content
from askrank.values.errors import CallError
from askrank.values.events import Event
from askrank.values.settings import Settings
from askrank.values.steps import Call

RecipeSettings = TypeVar("RecipeSettings", bound=Settings)


@dataclass(frozen=True)
class Context:
    """A reranker makes one. Each run has a copy with its own options, and each step a copy with its own record."""

    settings: Settings
    prompts: Prompts
    models: Models
    cache: Cache
    fusion_store: FusionStore
    in_flight: SingleFlight = field(default_factory=SingleFlight)

    # Of one run
    limit: int | None = None
    """How many results are wanted."""
    retriever: Retriever | None = None
    emit: Callable[[Event], None] = lambda event: None

    # Of one step
    candidate_id: str | None = None
    calls: list[Call] = field(default_factory=list)
    used: dict[str, str] = field(default_factory=dict)
    """By role, the models that were used."""

    @property
    def dense(self) -> DenseEncoder:
        return DenseEncoder(self.models, self.cache, self.settings)

    def for_step(self, candidate_id: str | None = None) -> "Context":
        """A copy with an empty record of calls."""
        return replace(self, candidate_id=candidate_id, calls=[], used={})

    def settings_as(self, declared: type[RecipeSettings]) -> RecipeSettings:
        """The settings, typed as the class that a recipe declares."""
        assert isinstance(self.settings, declared)
        return self.settings

    def wants(self, part: str) -> bool:
        """Whether this part of the recipe is switched on."""
        return part not in self.settings.without

    async def card(self, role: str) -> Card:
        """Which model plays the role, and what it can do. It counts as used."""
        card: Card = await (await self.models.get(role)).card()
        self.used[role] = f"{card.name}@{card.revision}"
        return card

    async def media_input(self, media: Content) -> MediaInput:
        """What a model is shown of a picture or a video."""
        return await media_input_of(media, self.settings, self.cache)

    async def ask(self, role: str, requests: Sequence[Request], media: MediaInput | None = None) -> list[Reply]:
        """A reply to each request. Only those that are neither cached nor under way go to the model."""
        card = await self.card(role)
        started = time.perf_counter()
        store = ReplyCache(self.cache, card, media and laid_out(media, self.settings), self.settings.resolution)
        keys = [store.key(request) for request in requests]
        by_key = dict(zip(keys, requests, strict=True))
        asked_here: set[str] = set()

        async def load_or_ask() -> dict[str, Reply]:
            replies = await asyncio.to_thread(store.load, by_key)
            new = {key: request for key, request in by_key.items() if key not in replies}
            asked_here.update(new)
            if new:
                returned = await self.models[role].ask(list(new.values()), store.media)
                checked = checked_replies(card.name, list(new.values()), returned)
                await asyncio.to_thread(store.save, new, checked)
                replies |= zip(new, checked, strict=True)
            return replies

        calls = [_call_of(card, request) for request in requests]
        async with child_runs(card.name, self.candidate_id, [call.prompt for call in calls]) as ended:
            try:
                replies = await self.in_flight.run(tuple(keys), load_or_ask)
            except CallError as error:
                failed = partial(replace, seconds=time.perf_counter() - started, error=str(error))
                self.calls.extend(map(failed, calls))
                raise
            seconds = time.perf_counter() - started
            for key, call in zip(keys, calls, strict=True):
                ended.append(_answered(call, replies[key], seconds, cached=key not in asked_here))
        self.calls.extend(ended)
        return [replies[key] for key in keys]

    async def score(self, role: str, query: str, texts: Sequence[str]) -> list[float]:
        """A text model's score of each text against the query. Only those that are not cached go to the model."""
        card = await self.card(role)
        started = time.perf_counter()
        keys = {text: key_of("score", card.name, card.revision, query, text) for text in texts}
        asked_here: list[str] = []

        async def load_or_ask() -> dict[str, float]:
            stored = await asyncio.to_thread(self.cache.get_many, list(keys.values()))
            scores = {text: float(value) for text, value in zip(keys, stored, strict=True) if value}
            asked_here.extend(text for text in keys if text not in scores)
            if asked_here:
                returned = await self.models[role].score(query, asked_here)
                scores |= zip(asked_here, checked_scores(card.name, len(asked_here), returned), strict=True)
                await asyncio.to_thread(self.cache.put_many, {keys[text]: b"%r" % scores[text] for text in asked_here})
            return scores

        calls = [Call(card.name, "score", f"{query}\n\n{text}", reply="") for text in texts]
        async with child_runs(card.name, self.candidate_id, [call.prompt for call in calls]) as ended:
            scores = await self.in_flight.run(tuple(keys.values()), load_or_ask)
            seconds = time.perf_counter() - started
            for text, call in zip(texts, calls, strict=True):
                ended.append(replace(call, value=scores[text], seconds=seconds, cached=text not in asked_here))
        self.calls.extend(ended)
        return [scores[text] for text in texts]


def _call_of(card: Card, request: Request) -> Call:
    """The record of a request that has no reply yet."""
    if isinstance(request, Likelihood):
        return Call(card.name, "likelihood", f"{request.prompt}\n\n{request.text}", reply="")
    return Call(card.name, "check" if isinstance(request, Check) else "write", request.prompt, reply="")


def _answered(call: Call, reply: Reply, seconds: float, *, cached: bool) -> Call:
    return replace(
        call,
        reply=reply.text,
        value=reply.value,
        tokens_in=reply.tokens_in,
        tokens_out=reply.tokens_out,
        retries=reply.retries,
        seconds=seconds,
        cached=cached,
    )
