"""askrank's limit on a picture's size, in place of Pillow's, for askrank's own reading only."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

from PIL import AvifImagePlugin, Image

from askrank.values import limits
from askrank.values.errors import MediaError

_MOST_IN_AVIF = 16384**2
"""libavif opens no larger picture."""
_reading = ContextVar("reading", default=False)
_pillows_check = Image._decompression_bomb_check


def check(size: tuple[int, int]) -> None:
    if math.prod(size) > limits.MAX_PIXELS:
        raise MediaError(
            f"{size[0]} x {size[1]} pixels is over the limit of {limits.MAX_PIXELS // 10**6} megapixels: reduce it"
        )


@contextmanager
def own_limit() -> Iterator[None]:
    """Pillow's refuses a phone's 200 megapixels. Raising it would do so for the host application's threads too."""
    token = _reading.set(True)
    try:
        yield
    finally:
        _reading.reset(token)


def lift_avif_limit(picture: Image.Image) -> None:
    """From Pillow 13 on, this reader hands its decoder a limit too: 45 megapixels, which many cameras exceed."""
    if isinstance(picture, AvifImagePlugin.AvifImageFile):
        get = picture._decoder.get_frame
        picture._decoder = SimpleNamespace(get_frame=lambda frame, *limit: get(frame, *[_MOST_IN_AVIF] * len(limit)))


def _either_check(size: tuple[int, int], **options: Any) -> None:
    if _reading.get():
        check(size)
    else:
        _pillows_check(size, **options)


Image._decompression_bomb_check = _either_check
