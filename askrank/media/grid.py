"""Several frames as one picture."""

import math
from collections.abc import Callable

from PIL import Image


def grid(read: Callable[[int], list[Image.Image]], count: int, side: int) -> Image.Image:
    """Tile `count` frames in reading order, some twice to fill the square, within `side` pixels."""
    across = math.ceil(math.sqrt(count))
    frames = read(side // across)
    width, height = frames[0].size
    whole = Image.new("RGB", (width * across, height * across))
    for cell in range(across**2):
        frame = frames[cell * count // across**2].resize((width, height))
        whole.paste(frame, (cell % across * width, cell // across * height))
    return whole
