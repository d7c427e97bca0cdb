"""What askrank can ask of glibc's allocator. With another C library, these do nothing."""

import ctypes
import platform

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


def keep_freed_memory() -> None:
    """Make glibc keep up to 128 MB of freed memory in each arena, for the whole process.

    Otherwise it hands a model's freed activations back to the system, and then faults them in again.
    askrank calls this only in its own processes, and never in a host program's.
    """
    if GLIBC:
        for option, megabytes in {_MMAP_THRESHOLD: 32, _TRIM_THRESHOLD: 128, _TOP_PAD: 64}.items():
            GLIBC.mallopt(option, megabytes << 20)


def release_freed_memory() -> None:
    """Hand the memory that is free now back to the system. It changes none of the allocator's settings."""
    if GLIBC:
        GLIBC.malloc_trim(0)
