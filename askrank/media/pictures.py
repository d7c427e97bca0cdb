"""A picture file in, one upright RGB picture out."""

import io
import math
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, TypeAlias

import pillow_heif
from PIL import ExifTags, Image, ImageFile

from askrank.media import pixels
from askrank.media.colours import to_rgb
from askrank.media.failures import explained
from askrank.values.errors import MediaError

Size: TypeAlias = tuple[int, int]
Fit: TypeAlias = Callable[[Size], Size]
"""From a picture's own size to the size that is wanted."""

# Named one by one: some of Pillow's other readers start a program, or take any bytes for a picture.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP", "JPEG2000", "PPM")
_DAMAGED = "the picture is damaged or cut off"
_THINNEST, _MOST_ASPECT = 32, 20
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_loading = threading.Lock()


def longer_side(side: int) -> Fit:
    return lambda size: _scaled(size, side / max(size))


def shorter_side(side: int) -> Fit:
    return lambda size: _scaled(size, side / min(size))


def recognises(prefix: bytes) -> bool:
    """Whether a file that begins with these bytes claims to be a picture."""
    return bool(_readers(prefix))


def identify(file: BinaryIO) -> ImageFile.ImageFile | None:
    """Read a picture's header alone. None for anything else, an animated GIF included."""
    prefix = file.read(32)
    if not prefix:
        raise MediaError("the file is empty")
    readers = _readers(prefix)
    with explained(_DAMAGED), pixels.own_limit():
        # Not Image.open, which reads HEIF only once that is registered for the whole process.
        for reader in readers:
            file.seek(0)
            with suppress(SyntaxError, IndexError, TypeError, struct.error):
                picture = reader(file, "")
                _check(picture.size)
                pixels.lift_avif_limit(picture)
                return None if picture.format == "GIF" and getattr(picture, "is_animated", False) else picture
    if readers:
        raise MediaError(_DAMAGED)
    return None


def decode(picture: ImageFile.ImageFile, fit: Fit) -> Image.Image:
    """The first page, decoded at reduced size where the format can do that."""
    with explained(_DAMAGED), pixels.own_limit():
        size = fit(picture.size)
        picture.draft(None, size)
        return _upright(picture, size)


def to_bytes(picture: Image.Image) -> bytes:
    """A caller's own picture as a lossless file."""
    _check(picture.size)
    file = io.BytesIO()
    with explained(_DAMAGED), pixels.own_limit():
        # Concurrent queries may share a picture that is not loaded yet, and so one position in its file.
        with _loading:
            picture.load()
        _upright(picture, picture.size).save(file, "PPM")
    return file.getvalue()


def padded(picture: Image.Image, least: int | None = None) -> Image.Image:
    """Vision models fail on very thin or tiny pictures, so a grey border brings each side up to `least`."""
    least = least or max(_THINNEST, math.ceil(max(picture.size) / _MOST_ASPECT))
    if min(picture.size) >= least:
        return picture
    ground = Image.new("RGB", (max(picture.width, least), max(picture.height, least)), "grey")
    ground.paste(picture, ((ground.width - picture.width) // 2, (ground.height - picture.height) // 2))
    return ground


def _upright(picture: Image.Image, size: Size) -> Image.Image:
    picture.load()
    turn = None
    # Damaged metadata is no reason to lose the picture.
    with suppress(Exception):
        turn = _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    result = to_rgb(picture, size)
    return result if turn is None else result.transpose(turn)


def _readers(prefix: bytes) -> list[Callable[[BinaryIO, str], ImageFile.ImageFile]]:
    Image.init()
    known = [Image.OPEN[name] for name in _FORMATS if name in Image.OPEN]
    readers: list[Callable[[BinaryIO, str], ImageFile.ImageFile]]
    readers = [reader for reader, accepts in known if accepts and accepts(prefix) is True]
    return [*readers, pillow_heif.HeifImageFile] if pillow_heif.is_supported(prefix) else readers


def _check(size: Size) -> None:
    if not min(size):
        raise MediaError("the picture has no pixels")
    pixels.check(size)


def _scaled(size: Size, scale: float) -> Size:
    scale = min(scale, 1)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
