"""The size at which a picture is wanted. Nothing is enlarged."""

from collections.abc import Callable
from typing import TypeAlias

Size: TypeAlias = tuple[int, int]
Fit: TypeAlias = Callable[[Size], Size]
"""From a picture's own size to the size that is wanted."""


def longer_side(side: int) -> Fit:
    return lambda size: scaled(size, side / max(size))


def shorter_side(side: int) -> Fit:
    return lambda size: scaled(size, side / min(size))


def scaled(size: Size, scale: float) -> Size:
    scale = min(scale, 1)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
