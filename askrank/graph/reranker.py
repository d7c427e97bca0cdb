"""The one verb: rerank."""

from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, Unpack

from askrank.graph.ask import ask_about
from askrank.graph.compiled import Graph
from askrank.graph.inputs import CandidateLike, as_candidate
from askrank.graph.keywords import RerankerKeywords
from askrank.graph.options import RerankOptions, with_options
from askrank.graph.run import Run
from askrank.graph.streaming import Listener, stream_events
from askrank.graph.wiring import wire
from askrank.inference.context import Context
from askrank.inference.retriever import Retriever
from askrank.prompts.loader import Overrides, Prompts
from askrank.recipes import RECIPES, Recipe, Settings
from askrank.runtime.loop import run_sync
from askrank.storage.cache import Cache
from askrank.storage.weights import FusionStore
from askrank.tools.registry import Models
from askrank.trace.record import TRACE, TraceFile
from askrank.values.candidate import Candidate
from askrank.values.errors import InputError
from askrank.values.events import Event
from askrank.values.outputs import check_output
from askrank.values.ranking import Evidence, Ranking


class Reranker:
    """Reorders pictures and videos for a query, by asking a vision-language model about them.

    It takes any of the `Settings` as keywords; a model may be an object, and a recipe a `Recipe`. Settings and prompts
    are checked here, and models load when they are first needed. One reranker serves any number of threads and loops.
    """

    def __init__(
        self,
        *,
        prompts: Overrides | None = None,
        trace: str | Path | None = None,
        **settings: Unpack[RerankerKeywords],
    ) -> None:
        self.recipe, self.settings, model_objects = _read_keywords(settings)
        self.prompts = Prompts().override(self.settings.prompts).override(prompts)
        self.models = Models(self.settings, model_objects)
        self.cache = Cache(self.settings.cache_gigabytes)
        fusion_store = FusionStore(self.recipe.name, self.recipe.cautious)
        self.context = Context(self.settings, self.prompts, self.models, self.cache, fusion_store)
        self.check_options({})
        self._trace = TraceFile(check_output(trace, TRACE)) if trace else None

    async def arerank(
        self, query: str, candidates: Iterable[CandidateLike], **options: Unpack[RerankOptions]
    ) -> Ranking:
        """Rank the candidates, and return the best `limit`.

        Pass `first_stage="order"` for a list that is in order already but has no scores. `prompts` and settings, such
        as `explain` or `only_matches`, hold for this call only.
        """
        return await self.arun(query, candidates, options)

    def rerank(self, query: str, candidates: Iterable[CandidateLike], **options: Unpack[RerankOptions]) -> Ranking:
        """Rank the candidates: `arerank`, from ordinary code."""
        return run_sync(self.arerank(query, candidates, **options))

    async def arank_texts(
        self, media: CandidateLike, texts: Iterable[str], **options: Unpack[RerankOptions]
    ) -> Ranking:
        """Rank texts for a picture or a video. Each result's id is its text."""
        if isinstance(texts, str):
            raise InputError("The texts must be a list.")
        query = as_candidate(media, fetch_urls=self.settings.fetch_urls)
        return await self.arun(query, (Candidate(text=text) for text in texts), options)

    def rank_texts(self, media: CandidateLike, texts: Iterable[str], **options: Unpack[RerankOptions]) -> Ranking:
        """Rank texts for a picture or a video: `arank_texts`, from ordinary code."""
        return run_sync(self.arank_texts(media, texts, **options))

    def astream(
        self, query: str, candidates: Iterable[CandidateLike], **options: Unpack[RerankOptions]
    ) -> AsyncIterator[Event]:
        """Rank the candidates, and yield each event as it happens. Leaving early cancels the run."""

        async def start(listener: Listener) -> Ranking:
            return await self.arun(query, candidates, {**options, "on_event": listener})

        return stream_events(start, options.get("on_event"))

    async def aask(self, question: str, media: CandidateLike) -> Evidence:
        """Ask the model any question about a picture or a video."""
        return await ask_about(question, media, self.context.for_step())

    def ask(self, question: str, media: CandidateLike) -> Evidence:
        """Ask the model any question about a picture or a video: `aask`, from ordinary code."""
        return run_sync(self.aask(question, media))

    async def awarm(self) -> None:
        """Load the recipe's models now, so that the first query does not wait for them."""
        roles = self.recipe.settings.roles()
        await self.models.warm(name for name, role in roles.items() if not role.is_rarely_needed)

    def warm(self) -> None:
        """Load the recipe's models now: `awarm`, from ordinary code."""
        run_sync(self.awarm())

    async def aclose(self) -> None:
        """Free the models' memory and connections. A later query loads them again."""
        await self.models.close()

    def close(self) -> None:
        """Free the models' memory and connections: `aclose`, from ordinary code."""
        run_sync(self.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def build_graph(self, **compile_options: Any) -> Graph:
        """Compile the graph, with these models bound. The options are LangGraph's, such as `checkpointer`."""
        return wire(self.recipe, lambda: Run(self.context, self.recipe, self._trace), **compile_options)

    @cached_property
    def graph(self) -> Graph:
        """The graph that the verbs run. It has no checkpointer, or inside an agent's tool it would use the agent's."""
        return self.build_graph(checkpointer=False)

    def check_options(self, options: Mapping[str, Any]) -> None:
        """Raise InputError now for options that a later call would refuse."""
        own = {name: value for name, value in options.items() if name not in ("on_event", "config")}
        with_options(self.context, self.recipe, own)

    async def arun(
        self, query: object, candidates: object, options: Mapping[str, Any], retriever: Retriever | None = None
    ) -> Ranking:
        """Run the graph once. Every verb comes through here, a library's with its `retriever`."""
        options = dict(options)
        run = Run(replace(self.context, retriever=retriever), self.recipe, self._trace, options.pop("on_event", None))
        config = options.pop("config", None)
        first_stage = options.pop("first_stage", None)
        given: Any = {"query": query, "candidates": candidates, "first_stage": first_stage, "options": options}
        await self.graph.ainvoke(given, config, context=run)
        assert run.ranking is not None
        return run.ranking


def build_graph(reranker: Reranker | None = None, **compile_options: Any) -> Graph:
    """Compile the graph of a reranker, by default one with the default settings."""
    return (reranker or Reranker()).build_graph(**compile_options)


def _read_keywords(given: Mapping[str, Any]) -> tuple[Recipe, Settings, dict[str, Any]]:
    """The recipe, the settings, and by role the models that were given as objects."""
    values = dict(given)
    own_recipe = values["recipe"] if isinstance(values.get("recipe"), Recipe) else None
    declared = Settings
    if own_recipe:
        values["recipe"] = own_recipe.name
        declared = Settings.including(own_recipe.settings)

    objects = {role: values[role] for role in declared.roles() if not isinstance(values.get(role), str | None)}
    values |= {role: f"object:{type(model).__name__}" for role, model in objects.items()}
    settings = declared.load(**values)
    recipe = own_recipe or RECIPES.get(settings.recipe)
    if not recipe:
        raise InputError(f"There is no recipe {settings.recipe!r}. Choose from: {', '.join(RECIPES)}.")
    return recipe, settings, objects
