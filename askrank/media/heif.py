"""What Pillow's readers of HEIC and AVIF leave unsaid. Both formats keep their pictures in a HEIF container."""

import struct
from typing import BinaryIO

import av
from PIL import Image

from askrank.media.boxes import read_box
from askrank.media.hdr import ColourTags
from askrank.values import limits
from askrank.values.errors import MediaError


def colour_tags(image: Image.Image, file: BinaryIO) -> ColourTags:
    """The tags of an opened HEIC or AVIF picture."""
    if image.format == "HEIF":
        profile = image.info.get("nclx_profile")
        return ColourTags(profile["color_primaries"], profile["transfer_characteristics"]) if profile else ColourTags()
    file.seek(0)
    # With no decoder allowed, FFmpeg reads the header alone.
    header_only = {"codec_whitelist": "none", "protocol_whitelist": "none"}
    try:
        with av.open(file, "r", format="mov", container_options=header_only) as container:
            codec = container.streams.video[0].codec_context
            return ColourTags(codec.color_primaries, codec.color_trc)
    except (av.FFmpegError, IndexError):
        return ColourTags()


def pending_orientation(image: Image.Image, file: BinaryIO) -> int:
    """The EXIF orientation that an opened HEIC picture still needs.

    The decoder applies the container's own rotation, which EXIF only repeats. But some programs write EXIF alone.
    """
    metadata = read_box(file, b"meta")
    if b"irot" in metadata or b"imir" in metadata:
        return 1
    return int(image.info.get("original_orientation") or 1)


def check_avif_size(file: BinaryIO) -> None:
    """Refuse an AVIF picture that is too large for libavif, which would call it damaged."""
    metadata = read_box(file, b"meta")
    if b"av1C" not in metadata:
        return
    for extent in metadata.split(b"ispe")[1:]:
        width, height = struct.unpack_from(">4xII", extent)
        if width * height > limits.MAX_AVIF_PIXELS or max(width, height) > limits.MAX_AVIF_SIDE:
            raise MediaError(
                f"{width} x {height} pixels is over the limit for AVIF of {limits.MAX_AVIF_PIXELS // 10**6} "
                f"megapixels and {limits.MAX_AVIF_SIDE} a side: reduce it"
            )
