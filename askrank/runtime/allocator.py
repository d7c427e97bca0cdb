"""Tune the C allocator. It holds for the whole process, so only askrank's own processes do it unasked."""

import ctypes
import platform

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


def keep_freed_memory() -> None:
    """Make glibc keep up to 128 MB of freed memory in each arena. With another C library, do nothing.

    Otherwise it hands a model's freed activations back to the system, and the next layer faults them in again.
    """
    if GLIBC:
        for option, megabytes in {_MMAP_THRESHOLD: 32, _TRIM_THRESHOLD: 128, _TOP_PAD: 64}.items():
            GLIBC.mallopt(option, megabytes << 20)
