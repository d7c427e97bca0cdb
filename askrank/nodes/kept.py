"""Work that is done once. What comes from a file is cached under its digest, and goes when the file does."""

import asyncio
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from askrank.storage.cache import Cache, key_of

_turns: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()


def in_turn(key: object) -> asyncio.Lock:
    """Looks that want the same thing at once take turns, so that all but the first find it in the cache."""
    return _turns.setdefault((asyncio.get_running_loop(), key), asyncio.Lock())


async def kept(cache: Cache, digest: str, what: tuple[object, ...], make: Callable[[], Awaitable[bytes]]) -> bytes:
    """`what` names everything but the file that the outcome depends on."""
    key = key_of(digest, *what)
    async with in_turn(key):
        if (value := await asyncio.to_thread(cache.get, key)) is None:
            value = await make()
            await asyncio.to_thread(cache.put, key, value, digest)
    return value
