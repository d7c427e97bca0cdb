"""Turn a run's events into an async iterator."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

from askrank.values.events import Event
from askrank.values.ranking import Ranking

Listener = Callable[[Event], None]


async def stream_events(start: Callable[[Listener], Awaitable[Ranking]], also: Listener | None) -> AsyncIterator[Event]:
    """Yield what `start` emits, and then raise its error, if any. Leaving early cancels the run."""
    events: asyncio.Queue[Event | None] = asyncio.Queue()

    def listen(event: Event) -> None:
        events.put_nowait(event)
        if also:
            also(event)

    run = asyncio.ensure_future(start(listen))
    run.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            yield event
        await run
    finally:
        run.cancel()
        with suppress(Exception, asyncio.CancelledError):
            await run
