"""Do identical work once, when it is asked for several times at the same moment."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

Out = TypeVar("Out")

_ABANDONED: Any = object()


class SingleFlight:
    """The first caller with a key does the work, and the others wait for it, on whichever event loop they are."""

    def __init__(self) -> None:
        self._in_flight: dict[Hashable, Future[Any]] = {}

    async def run(self, key: Hashable, work: Callable[[], Awaitable[Out]]) -> Out:
        """The outcome of `work`, or of the same key's that is under way. If that is cancelled, a waiter takes over."""
        own: Future[Out] = Future()
        own.set_running_or_notify_cancel()  # so that a waiter who gives up cannot cancel it
        while (leader := self._in_flight.setdefault(key, own)) is not own:
            shared: Out = await asyncio.wrap_future(leader)
            if shared is not _ABANDONED:
                return shared

        outcome, failure = _ABANDONED, None
        try:
            outcome = result = await work()
            return result
        except Exception as error:
            failure = error
            raise
        finally:
            del self._in_flight[key]
            own.set_exception(failure) if failure else own.set_result(outcome)
