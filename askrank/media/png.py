"""A PNG file's chunks."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from askrank.media.hdr import ColourTags

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_ESSENTIAL_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"cICP", b"eXIf", b"IDAT", b"IEND"}


def colour_tags(file: BinaryIO) -> ColourTags:
    """The tags in the cICP chunk, which Pillow passes over. HDR screenshots have one."""
    for kind, _ in _chunks(file):
        if kind == b"cICP":
            return ColourTags(*file.read(2))
        if kind == b"IDAT":
            break
    return ColourTags()


def without_metadata(file: BinaryIO) -> BinaryIO:
    """A copy that holds only the chunks that say what the picture looks like."""
    copy = io.BytesIO()
    copy.write(SIGNATURE)
    for kind, length in _chunks(file):
        if kind in _ESSENTIAL_CHUNKS:
            data_and_checksum = file.read(length + 4)
            copy.write(length.to_bytes(4) + kind + data_and_checksum)
    return copy


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Each chunk's type and length, with the file at the start of its data."""
    start = file.seek(len(SIGNATURE))
    while header := file.read(8):
        length = int.from_bytes(header[:4])
        yield header[4:], length
        start = file.seek(start + length + 12)
