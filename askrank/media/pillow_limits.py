"""Swap Pillow's limits on a picture's size for askrank's own, during askrank's reads only.

Pillow refuses a phone's 200 megapixels, and its one public control, `Image.MAX_IMAGE_PIXELS`, holds for every thread of
the host program. So this module, and no other, uses two of its private names: `Image._decompression_bomb_check` and
`AvifImageFile._decoder`.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from PIL import AvifImagePlugin, Image

from askrank.media import pixels
from askrank.values import limits

_lock = threading.Lock()
_reading_threads: list[int] = []
_hosts_check = Image._decompression_bomb_check


@contextmanager
def own_limit() -> Iterator[None]:
    """Hold this thread to askrank's limit. Other threads keep Pillow's, and the last read to end puts it back."""
    global _hosts_check
    with _lock:
        if not _reading_threads:
            _hosts_check = Image._decompression_bomb_check
            Image._decompression_bomb_check = _check_for_this_thread
        _reading_threads.append(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _reading_threads.remove(threading.get_ident())
            if not _reading_threads:
                Image._decompression_bomb_check = _hosts_check


def lift_avif_limit(image: Image.Image) -> None:
    """Let one opened AVIF decode past the 45 megapixels that Pillow 13 allows its decoder."""
    if not isinstance(image, AvifImagePlugin.AvifImageFile):
        return
    decoder = image._decoder

    def get_frame(frame: int, *limit: int) -> Any:
        # Pillow 12 passes no limit, and its decoder takes none.
        return decoder.get_frame(frame, limits.MAX_AVIF_PIXELS) if limit else decoder.get_frame(frame)

    image._decoder = SimpleNamespace(get_frame=get_frame)


def _check_for_this_thread(size: tuple[int, int], **options: Any) -> None:
    if threading.get_ident() in _reading_threads:
        pixels.check(size)
    else:
        _hosts_check(size, **options)
