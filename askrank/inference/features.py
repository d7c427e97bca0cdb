"""Work on a file that is done once. It is cached under the file's digest, and is erased when the file goes."""

import asyncio
from collections.abc import Awaitable, Callable

import numpy as np
import safetensors.numpy

from askrank.runtime.single_flight import SingleFlight
from askrank.storage.cache import Cache, key_of

_in_flight = SingleFlight()


async def get_or_compute(
    cache: Cache,
    digest: str,
    what: tuple[object, ...],
    compute: Callable[[], Awaitable[bytes]],
    is_sound: Callable[[bytes], bool] = bool,
) -> bytes:
    """The cached outcome, or else a new one. `what` names everything but the file that the outcome depends on."""
    key = key_of(digest, *what)

    async def load() -> bytes:
        value = await asyncio.to_thread(cache.get, key)
        if value is None or not is_sound(value):
            value = await compute()
            await asyncio.to_thread(cache.put, key, value, digest)
        return value

    return await _in_flight.run((cache, key), load)


def all_finite(arrays: bytes) -> bool:
    """Whether these safetensors hold no NaN and no infinity. Version 1 of the cache could hold some."""
    return all(np.isfinite(array).all() for array in safetensors.numpy.load(arrays).values())
