"""The compiled graph. However it is called, alone or inside a host's graph, each call is a `Run`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from askrank.graph.run import Run
from askrank.values.limits import MAX_CANDIDATES
from askrank.values.state import FullState, Input, Output


class Graph(CompiledStateGraph[FullState, Any, Input, Output]):
    """LangGraph's `invoke`, `astream_events` and the rest all go through `stream` and `astream`.

    Input is made plain here, before a checkpointer or a tracer sees it.
    """

    def __init__(self, *, new_run: Callable[[], Run], **attributes: Any) -> None:
        super().__init__(**attributes)
        self.new_run = new_run

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        run = self._run_for(options)
        if not _resumes(input):
            values = input = self._accepted(input, run)
        else:
            values = self.get_state(config or {}).values
            run.resume(values)
        with run.recorded(values.get("query", "")):
            yield from super().stream(input, _unlimited(config), **options)

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        run = self._run_for(options)
        if not _resumes(input):
            values = input = await asyncio.to_thread(self._accepted, input, run)
        else:
            values = (await self.aget_state(config or {})).values
            await asyncio.to_thread(run.resume, values)
        chunks: Any = super().astream(input, _unlimited(config), **options)
        with run.recorded(values.get("query", "")):
            async with aclosing(chunks):
                async for chunk in chunks:
                    yield chunk

    def _run_for(self, options: dict[str, Any]) -> Run:
        """The run that a `Reranker` passed as the runtime context, or else a new one, which becomes it."""
        given = options.get("context")
        run = options["context"] = given if isinstance(given, Run) else self.new_run()
        return run

    def _accepted(self, given: Any, run: Run) -> dict[str, Any]:
        # A host's state may be a dataclass or a pydantic model.
        values = run.accept(given if isinstance(given, Mapping) else vars(given))
        # A host that resumes this graph hands in its input again. Alone, it has only its own checkpoints.
        if isinstance(self.checkpointer, BaseCheckpointSaver):
            values["data_uris"] = run.data_uris
        return values


def _resumes(input: Any) -> bool:
    return input is None or isinstance(input, Command)


def _unlimited(config: RunnableConfig | None) -> RunnableConfig:
    """Without a host's limit on steps. The loop ends by itself, since each round looks at another candidate."""
    return (config or RunnableConfig()) | {"recursion_limit": 10 * MAX_CANDIDATES}
