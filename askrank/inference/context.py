"""What a node has to work with: settings, prompts, and the models, behind the cache and on the record."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from askrank.inference.media_input import as_shown
from askrank.inference.replies import checked_replies, checked_scores, from_cache, to_cache
from askrank.prompts.loader import Prompts
from askrank.storage.cache import Cache, key_of
from askrank.storage.weights import FusionStore
from askrank.tools.protocols import Card, Check, Likelihood, MediaInput, Reply, Request, Write
from askrank.tools.registry import Models
from askrank.trace.callbacks import child_runs
from askrank.values.errors import CallError
from askrank.values.settings import PER_CALL, Settings
from askrank.values.steps import Call


@dataclass(frozen=True)
class Context:
    settings: Settings
    prompts: Prompts
    models: Models
    cache: Cache
    weights: FusionStore
    options: dict[str, Any] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    """Made by this step so far."""
    used: dict[str, str] = field(default_factory=dict)
    """By role, the models that this step has used."""

    def for_step(self, options: dict[str, Any]) -> "Context":
        """A fresh record, and the settings and prompts that one call's checked options make."""
        settings = self.settings.for_call({name: value for name, value in options.items() if name in PER_CALL})
        prompts = Prompts(self.prompts.texts | (options.get("prompts") or {}))
        return replace(self, settings=settings, prompts=prompts, options=options, calls=[], used={})

    def wants(self, part: str) -> bool:
        return part not in self.settings.without

    async def card(self, role: str) -> Card:
        card: Card = await (await self.models.get(role)).card()
        self.used[role] = f"{card.name}@{card.revision}"
        return card

    async def ask(self, role: str, requests: Sequence[Request], view: MediaInput | None = None) -> list[Reply]:
        """A reply to each request. Only those that are not in the cache go to the model, whose replies are checked."""
        card, started = await self.card(role), time.perf_counter()
        view = view and as_shown(view, self.settings)
        shown = view and (*view.key, self.settings.resolution)
        keys = [key_of("reply", card.name, card.revision, shown, request) for request in requests]
        by_key = dict(zip(keys, requests, strict=True))
        replies = from_cache(by_key, await asyncio.to_thread(self._stored, by_key, card, shown))
        new = {key: request for key, request in by_key.items() if key not in replies}
        async with child_runs(card.name, [_sent(request) for request in requests]) as report:
            try:
                if new:
                    returned = await self.models[role].ask(list(new.values()), view)
                    replies |= zip(new, checked_replies(card.name, list(new.values()), returned), strict=True)
            except CallError as error:
                failed = partial(Call, reply="", seconds=time.perf_counter() - started, error=str(error))
                self.calls.extend(failed(card.name, _KINDS[type(r)], _sent(r)) for r in new.values())
                raise
            for key, request in zip(keys, requests, strict=True):
                reply, seconds = replies[key], time.perf_counter() - started
                call = Call(card.name, _KINDS[type(request)], _sent(request), reply.text, reply.value)
                counts = {"tokens_in": reply.tokens_in, "tokens_out": reply.tokens_out, "retries": reply.retries}
                report.append(replace(call, seconds=seconds, cached=key not in new, **counts))  # type: ignore[arg-type]
        self.calls.extend(report)
        values = to_cache(new, {key: replies[key] for key in new})
        if values:
            await asyncio.to_thread(self.cache.put_many, values, view.digest if view else "")
        return [replies[key] for key in keys]

    async def score(self, role: str, query: str, texts: Sequence[str]) -> list[float]:
        """A text model's score of each text against the query. Only those that are not in the cache go to the model."""
        card, started = await self.card(role), time.perf_counter()
        keys = {text: key_of("score", card.name, card.revision, query, text) for text in texts}
        stored = await asyncio.to_thread(self.cache.get_many, list(keys.values()))
        scores = {text: float(value) for text, value in zip(keys, stored, strict=True) if value}
        new = [text for text in keys if text not in scores]
        async with child_runs(card.name, [f"{query}\n\n{text}" for text in texts]) as report:
            if new:
                returned = await self.models[role].score(query, new)
                scores |= zip(new, checked_scores(card.name, len(new), returned), strict=True)
                await asyncio.to_thread(self.cache.put_many, {keys[text]: b"%r" % scores[text] for text in new})
            for text in texts:
                call = Call(card.name, "score", f"{query}\n\n{text}", "", scores[text], cached=text not in new)
                report.append(replace(call, seconds=time.perf_counter() - started))
        self.calls.extend(report)
        return [scores[text] for text in texts]

    def _stored(self, requests: dict[str, Request], card: Card, shown: object) -> list[bytes | None]:
        """Each request's cached reply. What was written about a file is costly, and serves in any number format."""
        stored = dict(zip(requests, self.cache.get_many(list(requests)), strict=True))
        for key, request in requests.items():
            if shown and isinstance(request, Write) and not stored[key]:
                others = [key_of("reply", card.name, revision, shown, request) for revision in card.other_formats]
                stored[key] = next(filter(None, self.cache.get_many(others)), None)
        return list(stored.values())


_KINDS: dict[type, Any] = {Check: "check", Likelihood: "likelihood", Write: "write"}


def _sent(request: Request) -> str:
    return f"{request.prompt}\n\n{request.text}" if isinstance(request, Likelihood) else request.prompt
