"""Limits on pixels: in one picture, and in all that are being decoded at once."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from askrank.runtime.allocator import release_freed_memory
from askrank.values import limits
from askrank.values.errors import MediaError

_WORTH_TRIMMING = 16_000_000


def check(size: tuple[int, int]) -> None:
    """Refuse a picture that is over the limit."""
    if math.prod(size) > limits.MAX_PIXELS:
        raise MediaError(
            f"{size[0]} x {size[1]} pixels is over the limit of {limits.MAX_PIXELS // 10**6} megapixels: reduce it"
        )


class PixelBudget:
    """Makes threads wait, so that no more than `total` pixels are decoded at once. A larger picture goes alone."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._free = total
        self._queue = threading.Lock()
        self._freed = threading.Condition()

    @contextmanager
    def reserve(self, size: tuple[int, int]) -> Iterator[None]:
        """Hold room for a picture of this size."""
        needed = min(math.prod(size), self._total)
        # Only the head of the queue waits for room, so that small pictures cannot keep a large one out for good.
        with self._queue, self._freed:
            self._freed.wait_for(lambda: self._free >= needed)
            self._free -= needed
        try:
            yield
        finally:
            if needed > _WORTH_TRIMMING:
                # glibc keeps freed memory for the thread that used it, so each thread would go on holding a picture.
                release_freed_memory()
            with self._freed:
                self._free += needed
                self._freed.notify()


BUDGET = PixelBudget(limits.MAX_PIXELS_AT_ONCE)
"""Shared by every read in the process."""
