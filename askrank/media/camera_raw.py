"""Camera raw files, through LibRaw."""

import io
import re
from contextlib import suppress
from typing import BinaryIO

import rawpy
from PIL import ExifTags, Image, TiffImagePlugin

from askrank.media import formats

# Canon's three formats, then Fujifilm, Olympus, Panasonic, Minolta and Sigma.
_SIGNATURE = re.compile(rb"II\*\0....CR|....ftypcrx |II....HEAPCCDR|FUJIFILM|IIR[OS]|MMOR|IIU\0|\0MRM|FOVb", re.DOTALL)
_EXIF_ORIENTATIONS = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}
"""By LibRaw's `flip`."""


def read_size(file: BinaryIO, extension: str) -> tuple[int, int] | None:
    """Read the sensor's size, or None if this is no raw file."""
    if extension not in formats.CAMERA_RAW and not _looks_raw(file):
        return None
    try:
        with _open(file) as raw:
            return raw.sizes.width, raw.sizes.height
    except (rawpy.LibRawFileUnsupportedError, rawpy.LibRawIOError):
        return None


def open_image(file: BinaryIO, size: tuple[int, int]) -> Image.Image:
    """Open the camera's own preview if it is at least `size`, or else develop the sensor's data."""
    with _open(file) as raw:
        orientation = _EXIF_ORIENTATIONS.get(raw.sizes.flip, 1)
        image = _preview(raw)
        if image is None or max(image.size) < max(size):
            half_will_do = raw.sizes.width >= 2 * size[0]
            try:
                image = Image.fromarray(raw.postprocess(half_size=half_will_do, use_camera_wb=True, user_flip=0))
            except rawpy.LibRawError:
                # Some cameras compress the sensor's data in a way that LibRaw does not know.
                if image is None:
                    raise
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return image


def _open(file: BinaryIO) -> rawpy.RawPy:
    file.seek(0)
    return rawpy.imread(file)


def _preview(raw: rawpy.RawPy) -> Image.Image | None:
    with suppress(rawpy.LibRawError, OSError):
        preview = raw.extract_thumb()
        if isinstance(preview.data, bytes):
            return Image.open(io.BytesIO(preview.data), formats=["JPEG"])
        return Image.fromarray(preview.data)
    return None


def _looks_raw(file: BinaryIO) -> bool:
    """Tell a raw file by its content. Many are TIFFs, of which Pillow would read only the thumbnail."""
    file.seek(0)
    prefix = file.read(16)
    if not prefix.startswith(tuple(TiffImagePlugin.PREFIXES)):
        return bool(_SIGNATURE.match(prefix))
    tags = Image.Exif()
    with suppress(Exception):
        file.seek(0)
        tags.load_from_fp(file)
    is_camera_tiff = ExifTags.Base.Make in tags and ExifTags.Base.SubIFDs in tags
    return is_camera_tiff or ExifTags.Base.DNGVersion in tags or bool(_SIGNATURE.match(prefix))
