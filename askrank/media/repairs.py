"""Pictures that viewers show and Pillow refuses, rewritten so that it reads them."""

import io
from typing import BinaryIO

from PIL import Image

from askrank.media import png

_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"


def repaired(file: BinaryIO) -> BinaryIO | None:
    """A copy of the file that may fare better, or None if nothing can be done for it."""
    file.seek(0)
    prefix = file.read(8)
    if prefix.startswith(_JPEG_START):
        return io.BytesIO(prefix + file.read() + _JPEG_END)
    if prefix == png.SIGNATURE:
        # Pillow gives up on metadata that unpacks to over a megabyte, or that has a wrong checksum.
        return png.without_metadata(file)
    return None


def ends_in_filler(image: Image.Image) -> bool:
    """Whether a JPEG lacked more than its end marker: libjpeg paints mid-grey whatever it has no data for."""
    last_row = image.crop((0, image.height - 1, image.width, image.height))
    return image.format in ("JPEG", "MPO") and set(last_row.tobytes()) <= {127, 128}
