"""The one verb: rerank."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from langchain_core.runnables import RunnableConfig

from askrank.graph.items import Candidates, as_candidates, as_items, text_items
from askrank.graph.options import checked_options
from askrank.graph.recipes import RECIPES, Recipe
from askrank.graph.steps import listener
from askrank.graph.wiring import Graph, wire
from askrank.inference.context import Context
from askrank.inference.media_input import media_input_of
from askrank.nodes.first_stage import embed_queries
from askrank.prompts.loader import Overrides, Prompts
from askrank.recipes.visa.describe import describe
from askrank.runtime.loop import run_sync
from askrank.storage.cache import Cache
from askrank.storage.weights import FusionStore
from askrank.tools.protocols import Vectors
from askrank.tools.registry import Models
from askrank.trace.record import TRACE, TraceFile
from askrank.values.candidate import Candidate, CandidateRef, FirstStage, Media
from askrank.values.errors import InputError, ModelError
from askrank.values.events import Event, Failed, Finished, Started
from askrank.values.outputs import check_output
from askrank.values.ranking import Ranking
from askrank.values.roles import ROLES
from askrank.values.settings import Settings
from askrank.values.state import Input, plain
from askrank.values.steps import Step


class Reranker:
    """Takes any of the `Settings` as keywords. A model may be an object, and a recipe a `Recipe`.

    Settings and prompts are checked here; models load when they are first needed. One reranker serves any number of
    threads and event loops.
    """

    def __init__(self, *, prompts: Overrides | None = None, trace: str | Path | None = None, **settings: Any) -> None:
        objects = {role: settings.pop(role) for role in ROLES if not isinstance(settings.get(role), str | None)}
        own = settings.pop("recipe") if isinstance(settings.get("recipe"), Recipe) else None
        settings |= {role: f"object:{type(given).__name__}" for role, given in objects.items()}
        self.settings = Settings.load(**settings, **{"recipe": own.name} if own else {})
        if not own and self.settings.recipe not in RECIPES:
            raise InputError(f"There is no recipe {self.settings.recipe!r}. Choose from: {', '.join(RECIPES)}.")
        self.recipe: Recipe = own or RECIPES[self.settings.recipe]
        self.prompts = Prompts().override(self.settings.prompts).override(prompts)
        self.models = Models(self.settings, objects)
        self.cache = Cache(self.settings.cache_gigabytes)
        weights = FusionStore(self.recipe.name, self.recipe.cautious)
        self.context = Context(self.settings, self.prompts, self.models, self.cache, weights)
        self.checked()
        self._trace = TraceFile(check_output(trace, TRACE)) if trace else None

    def build_graph(self, **compile_options: Any) -> Graph:
        """The compiled graph, with these models bound. The options are LangGraph's, such as `checkpointer`."""
        return wire(self.recipe, self.context, **compile_options)

    async def arerank(
        self,
        query: str,
        candidates: Candidates,
        *,
        limit: int | None = None,
        first_stage: FirstStage | None = None,
        prompts: Overrides | None = None,
        on_event: Callable[[Event], None] | None = None,
        config: RunnableConfig | None = None,
        **options: Any,
    ) -> Ranking:
        """Rank the candidates, and return the best `limit`.

        Pass `first_stage="order"` for a list that is in order already but has no scores. `prompts` and `options`,
        such as `explain` or `only_matches`, hold for this call only.
        """
        if first_stage not in (None, *get_args(FirstStage)):
            raise InputError(f"first_stage must be one of {', '.join(get_args(FirstStage))}, not {first_stage!r}.")
        options = self.checked(limit=limit, prompts=prompts, **options)
        settings = self.context.for_step(options).settings
        held = as_candidates(candidates)
        items = await asyncio.to_thread(lambda: plain(as_items(held, settings)))
        given: Input = {"query": query, "candidates": items, "first_stage": first_stage, "options": options}
        ranking = await self._run(given, settings, on_event, config)
        return replace(ranking, candidates=tuple(c for c in held if isinstance(c, Candidate)))

    def rerank(self, query: str, candidates: Candidates, **options: Any) -> Ranking:
        return run_sync(self.arerank(query, candidates, **options))

    async def arank_texts(self, media: "Candidate | Media", texts: Iterable[str], **options: Any) -> Ranking:
        """The reverse direction: rank texts for a picture or a video. Each result's id is its text."""
        held = as_candidates([media])
        [item] = as_items(held, self.settings)
        ranking = await self.arerank(item.id, text_items(item, texts), **options)
        return replace(ranking, candidates=tuple(c for c in held if isinstance(c, Candidate)))

    def rank_texts(self, media: "Candidate | Media", texts: Iterable[str], **options: Any) -> Ranking:
        return run_sync(self.arank_texts(media, texts, **options))

    async def astream(self, query: str, candidates: Candidates, **options: Any) -> AsyncIterator[Event]:
        """`Started`, a `Step` as each one ends, then `Finished` or `Failed`. Leaving early cancels the run."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        run = asyncio.create_task(self.arerank(query, candidates, on_event=events.put_nowait, **options))
        run.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield Finished(await run) if isinstance(event, Finished) else event
            await run
        finally:
            run.cancel()
            with suppress(Exception, asyncio.CancelledError):
                await run

    def checked(self, **options: Any) -> dict[str, Any]:
        """Options for `arerank`, with their files read. Wrong ones are refused here, before any work is done."""
        passed_on = {name: options.pop(name) for name in ("on_event", "config") if name in options}
        return checked_options(options, self.recipe, self.context) | passed_on

    async def aembed_query(self, query: str) -> Vectors:
        """The vector to search an index with."""
        vector: Vectors = (await embed_queries([query], self.context))[0]
        return vector

    async def adescribe(self, item: CandidateRef) -> str:
        """The item's general description, which is kept for the `visa` recipe."""
        return await describe(await media_input_of(item, self.settings, self.cache), self.context.for_step({}))

    @cached_property
    def graph(self) -> Graph:
        """Compiled once. It has no checkpointer, or inside an agent's tool it would write to the agent's."""
        return self.build_graph(checkpointer=False)

    async def _run(
        self, given: Input, settings: Settings, on_event: Callable[[Event], None] | None, config: RunnableConfig | None
    ) -> Ranking:
        run, steps, started = uuid.uuid4().hex[:12], list[Step](), time.perf_counter()

        def emit(event: Event) -> None:
            if isinstance(event, Step):
                steps.append(event)
            if self._trace:
                self._trace.write(run, event)
            if on_event:
                on_event(event)

        emit(Started(given["query"], time.time(), settings.model_dump(mode="json")))
        token = listener.set(emit)
        try:
            output = await self._invoke(given, config, settings.timeout)
        except BaseException as error:
            emit(Failed(str(error) or type(error).__name__))
            raise
        finally:
            listener.reset(token)
        ranking = replace(
            Ranking.from_dict(output["ranking"]), seconds=time.perf_counter() - started, steps=tuple(steps)
        )
        emit(Finished(ranking))
        return ranking

    async def _invoke(self, given: Input, config: RunnableConfig | None, seconds: float | None) -> dict[str, Any]:
        # Inside a host's graph it would otherwise inherit that graph's limit on steps.
        config = (config or RunnableConfig()) | {"recursion_limit": len(self.graph.nodes) + 1}
        try:
            async with asyncio.timeout(seconds) as clock:
                return await self.graph.ainvoke(given, config)
        except TimeoutError:
            if not clock.expired():
                raise
            raise ModelError(f"The query took more than {seconds:g} seconds. Raise the timeout.") from None


def build_graph(reranker: Reranker | None = None, **compile_options: Any) -> Graph:
    """The graph of a reranker, by default one with the default settings."""
    return (reranker or Reranker()).build_graph(**compile_options)
