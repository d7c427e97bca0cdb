"""Make a node a step of the graph: typed values in, plain values out, and a record of what happened."""

import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from langchain_core.runnables import Runnable, RunnableLambda
from langgraph.config import get_stream_writer

from askrank.inference.context import Context
from askrank.runtime.loop import run_sync
from askrank.values.state import State, Task, Update, plain
from askrank.values.steps import Step

Given = TypeVar("Given", State, Task)

listener: ContextVar[Callable[[Step], None] | None] = ContextVar("askrank_listener", default=None)
"""Hears each step at once. LangGraph's own stream gets them too, but may lose the one that fails."""

_MOST_LISTED = 20


def as_step(
    name: str,
    node: Callable[[Given, Context], Awaitable[Update]],
    schema: type[Given],
    bound: Context,
    options_of: Callable[[Given], dict[str, Any]] = lambda given: given.plan.options,
) -> Runnable[Any, Update]:
    async def step(value: Any) -> Update:
        given = schema.model_validate(value)
        context = bound.for_step(options_of(given))
        started, failure = time.time(), None
        update: Update = {}
        try:
            update |= plain(await node(given, context))
            if context.used:
                update.setdefault("models", context.used)
            return update
        except Exception as error:
            failure = str(error) or type(error).__name__
            raise
        finally:
            item = given.item.id if isinstance(given, Task) else None
            calls = tuple(context.calls)
            record = Step(name, started, time.time() - started, item, _brief(given), _brief(update), calls, failure)
            get_stream_writer()(record)
            if hear := listener.get():
                hear(record)

    return RunnableLambda(lambda value: run_sync(step(value)), step, name=name)


def _brief(values: Any) -> dict[str, Any]:
    """Without what is empty, and with the head only of a long list of candidates."""
    brief = {}
    for name, value in dict(values).items():
        if name == "ranking" and value:
            brief[name] = _brief(value)
        elif value and not (isinstance(value, dict) and "__overwrite__" in value):
            brief[name] = plain(value[:_MOST_LISTED] if name in ("candidates", "items", "results") else value)
    return brief
