"""What a model on a CPU tells Linux about its memory. Elsewhere these do nothing."""

import ctypes
import mmap
import platform

from torch import Tensor

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


def keep_freed_memory() -> None:
    """glibc hands each freed activation back to the system, and faulting it in again takes a quarter of a pass."""
    if _GLIBC:
        for option, megabytes in {_MMAP_THRESHOLD: 32, _TRIM_THRESHOLD: 128, _TOP_PAD: 64}.items():
            _GLIBC.mallopt(option, megabytes << 20)


def discard(weight: Tensor) -> None:
    """Give up the pages of a weight that has been converted, and that nothing may read again.

    They are part of a file's mapping, which lasts while any of its tensors does: 2 GB for the default model.
    """
    start = weight.data_ptr() + -weight.data_ptr() % mmap.PAGESIZE
    pages = (weight.data_ptr() + weight.nbytes - start) // mmap.PAGESIZE
    if _GLIBC and pages > 0 and weight.is_contiguous():
        _GLIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(pages * mmap.PAGESIZE), mmap.MADV_DONTNEED)
