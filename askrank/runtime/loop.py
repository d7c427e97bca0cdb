"""askrank's own event loop: sync verbs run on it, and so does whatever all callers' loops share."""

import asyncio
import concurrent.futures
import os
import threading
from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any, TypeVar

from askrank.values.errors import AskRankError

Out = TypeVar("Out")

_WAKE_SECONDS = 0.1


def started_once(start: Callable[[], Out]) -> Callable[[], Out]:
    """Make only the first call run `start`. In a fork, which has no copy of the thread, a call raises."""
    starting = threading.Lock()
    first = cache(lambda: (os.getpid(), start()))

    def started() -> Out:
        with starting:
            process, outcome = first()
        if process != os.getpid():
            raise AskRankError(
                'This process is a fork of one that had used askrank. Fork before the first query, or use "spawn".'
            )
        return outcome

    return started


def run_sync(work: Coroutine[Any, Any, Out]) -> Out:
    """Wait for `work` from any thread, even one whose own loop is running. Ctrl-C cancels it."""
    if threading.current_thread().name == "askrank-loop":
        work.close()
        raise RuntimeError("A sync verb was called from inside an askrank run. Await its async form instead.")
    future = asyncio.run_coroutine_threadsafe(work, _own_loop())
    try:
        # On Windows a wait is deaf to Ctrl-C, which is noticed only between waits.
        while not future.done():
            concurrent.futures.wait([future], _WAKE_SECONDS)
        return future.result()
    finally:
        future.cancel()


async def on_own_loop(work: Coroutine[Any, Any, Out]) -> Out:
    """Await `work` on askrank's loop, where clients and semaphores outlive any one caller's loop."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, _own_loop()))


@started_once
def _own_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="askrank-loop", daemon=True).start()
    return loop
