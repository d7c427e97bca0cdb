"""JPEG XL, through the `jxl` extra."""

import io
from typing import BinaryIO, NamedTuple

from PIL import Image

from askrank.media.boxes import read_box
from askrank.media.sizes import Size
from askrank.values.errors import MediaError

_CODESTREAM = b"\xff\x0a"
SIGNATURES = (_CODESTREAM, b"\0\0\0\x0cJXL \r\n\x87\n")

_ASPECTS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}


class Header(NamedTuple):
    size: Size
    orientation: int
    """As in EXIF. The decoder applies it."""


def open_image(file: BinaryIO) -> Image.Image:
    """Decode the picture. It carries EXIF only if that may still have to turn it."""
    try:
        from pillow_jxl import Decoder
    except ImportError:
        raise MediaError('JPEG XL needs the jxl extra: pip install ".[jxl]"') from None
    file.seek(0)
    # Not through `Image.open`: the package's Pillow plugin fails on Pillow 13.
    is_jpeg, info, data, profile, boxes = Decoder()(file.read())
    if is_jpeg:
        return Image.open(io.BytesIO(data), formats=["JPEG"])
    mode = "F" if info.mode == "F;16" else info.mode
    image = Image.frombytes(mode, (info.width, info.height), data)
    image.info["icc_profile"] = profile
    exif = [box.data for box in boxes if box.box_type == b"Exif"]
    if exif and read_header(file).orientation == 1:
        # The box should begin with an offset of zero, which the package's own encoder leaves out.
        image.info["exif"] = exif[0].removeprefix(bytes(4))
    return image


def read_header(file: BinaryIO) -> Header:
    """Read the header alone. The decoder tells the size only with the pixels, too late for any limit."""
    file.seek(0)
    codestream = file.read(16)
    if not codestream.startswith(_CODESTREAM):
        codestream = read_box(file, b"jxlc") or read_box(file, b"jxlp")[4:]
    bits = int.from_bytes(codestream[2:16], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return int(value)

    def take_side(in_eights: bool) -> int:
        if in_eights:
            return 8 * (take(5) + 1)
        return take((9, 13, 18, 30)[take(2)]) + 1

    in_eights = bool(take(1))
    height = take_side(in_eights)
    aspect = _ASPECTS.get(take(3))
    width = height * aspect[0] // aspect[1] if aspect else take_side(in_eights)
    all_default = take(1)
    has_extra_fields = not all_default and take(1)
    return Header((width, height), take(3) + 1 if has_extra_fields else 1)
