"""Keep a pass's working memory from one layer to the next."""

import ctypes
import platform
from functools import cache

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


@cache
def keep_freed_memory() -> None:
    """glibc hands each freed activation back to the system, and faulting it in again takes a quarter of a pass."""
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in {_MMAP_THRESHOLD: 32, _TRIM_THRESHOLD: 128, _TOP_PAD: 64}.items():
            ctypes.CDLL(None).mallopt(option, megabytes << 20)
