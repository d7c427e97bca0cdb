"""Hand a converted weight's memory back to Linux."""

import ctypes
import mmap

from torch import Tensor

from askrank.runtime.allocator import GLIBC


def discard(weight: Tensor) -> None:
    """Give up the pages of a weight that has been converted, and that nothing may read again.

    They are part of a file's mapping, which lasts while any of its tensors does: 2 GB for the default model.
    """
    start = weight.data_ptr() + -weight.data_ptr() % mmap.PAGESIZE
    pages = (weight.data_ptr() + weight.nbytes - start) // mmap.PAGESIZE
    if GLIBC and pages > 0 and weight.is_contiguous():
        GLIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(pages * mmap.PAGESIZE), mmap.MADV_DONTNEED)
