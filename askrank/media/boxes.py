"""The boxes of an ISO base media file, such as HEIC, AVIF and JPEG XL."""

import os
from typing import BinaryIO

_LONGEST_READ = 1 << 20


def read_box(file: BinaryIO, kind: bytes) -> bytes:
    """Up to a megabyte of the first top-level box of this kind. Empty if there is none."""
    end = file.seek(0, os.SEEK_END)
    start = 0
    while start + 8 <= end:
        file.seek(start)
        header = file.read(8)
        size = int.from_bytes(header[:4]) or end - start
        if size == 1:
            size = int.from_bytes(file.read(8))
        if size < 8:
            break
        if header[4:] == kind:
            return file.read(min(start + size - file.tell(), _LONGEST_READ))
        start += size
    return b""
