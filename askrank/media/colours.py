"""Any of Pillow's modes as 8-bit sRGB, looking as it does in a viewer."""

import io
from contextlib import suppress

import numpy as np
from PIL import Image, ImageCms, ImageStat

from askrank.media.hdr import ColourTags, tone_map


def to_rgb(picture: Image.Image, size: tuple[int, int], tags: ColourTags | None = None) -> Image.Image:
    """Convert to sRGB at `size`, with no metadata. Reducing comes first, as colour work costs by the pixel."""
    profile = picture.info.get("icc_profile")
    if picture.mode.startswith(("I", "F")):
        picture = _eight_bits(picture)
    if picture.has_transparency_data:
        picture = picture if picture.mode in ("LA", "RGBA") else picture.convert("RGBA")
    elif picture.mode not in ("L", "RGB", "CMYK"):
        picture = picture.convert("L" if picture.mode == "1" else "RGB")
    picture = picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
    alpha = picture.getchannel("A") if picture.mode in ("LA", "RGBA") else None
    if tags and tags.is_hdr:
        picture = tone_map(picture.convert("RGB"), tags)
    else:
        picture = _srgb(picture.convert(picture.mode.removesuffix("A")), profile)
    if alpha:
        picture = _flattened(picture, alpha)
    picture.info = {}
    return picture


def _eight_bits(picture: Image.Image) -> Image.Image:
    """Scale deep grey to 8 bits, where Pillow would clip. The data gives the depth, as sensors leave bits unused."""
    values = np.nan_to_num(np.array(picture, dtype=np.float32), copy=False, posinf=0, neginf=0)
    values -= min(values.min(), 0)
    top = float(values.max())
    whites = (1, 255, 65535) if picture.mode == "F" else (255, 1023, 4095, 16383, 65535)
    values *= 255 / next((white for white in whites if top <= white), top)
    return Image.fromarray(values.round(out=values).astype(np.uint8))


def _srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        # Viewers too ignore a profile that is damaged, or that is for another mode.
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB") or picture
    return picture.convert("RGB")


def _flattened(picture: Image.Image, alpha: Image.Image) -> Image.Image:
    """Lay the picture on white, unless the artwork itself is nearly white."""
    light = alpha.getbbox() and ImageStat.Stat(picture.convert("L"), alpha).mean[0] > 215
    return Image.composite(picture, Image.new("RGB", picture.size, "black" if light else "white"), alpha)
