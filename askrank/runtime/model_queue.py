"""The one thread on which local models run. Calls that wait for it together are merged into a batch."""

import asyncio
import atexit
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from askrank.runtime.threads import started_once

Job = TypeVar("Job")
Out = TypeVar("Out")


@dataclass(eq=False)
class _Call:
    function: Callable[[Any], Sequence[Any]]
    job: Any
    most: int
    future: Future[Any] = field(default_factory=Future)


_waiting: list[_Call] = []
_arrived = threading.Condition()
_working = threading.Lock()


async def batched(function: Callable[[list[Job]], Sequence[Out | Exception]], job: Job, most: int) -> Out:
    """Run `job` with up to `most` - 1 others that wait for the same `function`, which returns an outcome for each."""
    call = _Call(function, job, most)
    _start()
    with _arrived:
        _waiting.append(call)
        _arrived.notify()
    outcome: Out = await asyncio.wrap_future(call.future)
    return outcome


async def alone(function: Callable[[], Out]) -> Out:
    """Run `function` on the models' thread."""
    return await batched(lambda _: [function()], None, 1)


@started_once
def _start() -> None:
    # One thread for every model: each already uses all cores, and fast tokenizers cannot be shared between threads.
    threading.Thread(target=_serve, name="askrank-models", daemon=True).start()
    # Python aborts if it ends while this thread is inside torch, even if only to free a tensor.
    atexit.register(_working.acquire, timeout=10)


def _serve() -> None:
    while True:
        batch = _next_batch()
        with _working:
            _run(batch)
            del batch


def _next_batch() -> list[_Call]:
    with _arrived:
        _arrived.wait_for(lambda: _waiting)
        first = _waiting[0]
        batch = [call for call in _waiting if call.function == first.function][: first.most]
        _waiting[:] = [call for call in _waiting if call not in batch]
    return [call for call in batch if call.future.set_running_or_notify_cancel()]


def _run(batch: list[_Call]) -> None:
    try:
        outcomes = batch[0].function([call.job for call in batch]) if batch else []
    except Exception as error:
        outcomes = [error] * len(batch)
    for call, outcome in zip(batch, outcomes, strict=True):
        if isinstance(outcome, Exception):
            call.future.set_exception(outcome)
        else:
            call.future.set_result(outcome)
