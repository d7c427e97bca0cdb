"""Panoramas and scrolling screenshots. Reduced to a model's square, they would be a few dozen pixels across."""

import math

from PIL import Image

from askrank.media.sizes import Fit, Size, scaled

_LONGEST_ORDINARY_ASPECT = 3
"""Phone screens, cinema frames and wide crops are within this."""
_MOST_TILES = 48
# In widths of the picture. What one piece cuts through, its neighbour then holds nearly whole.
_TILE_OVERLAP = 1 / 3
_STRIP_OVERLAP = 1 / 2


def is_long(size: Size, side: int) -> bool:
    """Whether the picture is both out of proportion and too long to be shown as it is in `side` pixels."""
    return max(size) > side and max(size) > _LONGEST_ORDINARY_ASPECT * min(size)


def tiles(picture: Image.Image, side: int) -> list[tuple[float, Image.Image]]:
    """Cut overlapping squares for the encoder, each with its centre as a fraction of the picture's length."""
    length = max(picture.size)
    overlap = _TILE_OVERLAP * side
    count = math.ceil((length - overlap) / (side - overlap))
    return _cut(picture, min(count, _MOST_TILES), overlap)


def fold(picture: Image.Image, side: int) -> Image.Image:
    """Lay the picture out in strips, like a newspaper's columns, within `side` pixels."""
    width = min(picture.size)
    strips = [strip for _, strip in _cut(picture, _strip_count(picture.size), _STRIP_OVERLAP * width)]
    if picture.height > picture.width:
        page = Image.new("RGB", (width * len(strips), strips[0].height))
        corners = [(index * width, 0) for index in range(len(strips))]
    else:
        page = Image.new("RGB", (strips[0].width, width * len(strips)))
        corners = [(0, index * width) for index in range(len(strips))]
    for strip, corner in zip(strips, corners, strict=True):
        page.paste(strip, corner)
    page.thumbnail((side, side))
    return page


def fit_for_folding(side: int) -> Fit:
    """The size at which the strips together are `side` across."""
    return lambda size: scaled(size, side / (_strip_count(size) * min(size)))


def _strip_count(size: Size) -> int:
    """Count the strips that make the page about square."""
    return max(2, round(math.sqrt(max(size) / min(size))))


def _cut(picture: Image.Image, count: int, overlap: float) -> list[tuple[float, Image.Image]]:
    """Cut equal pieces that cover the picture from end to end, each with its centre."""
    length = max(picture.size)
    piece_length = math.ceil((length + (count - 1) * overlap) / count)
    pieces = []
    for index in range(count):
        start = round(index * (length - piece_length) / max(count - 1, 1))
        end = start + piece_length
        box = (0, start, picture.width, end) if picture.height > picture.width else (start, 0, end, picture.height)
        pieces.append((round((start + end) / 2 / length, 6), picture.crop(box)))
    return pieces
