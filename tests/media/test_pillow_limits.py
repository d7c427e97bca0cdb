import io
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from askrank.media.pillow_limits import own_limit
from askrank.values.errors import MediaError
from tests.media.clips import read, saved, scene


def test_importing_askrank_leaves_pillow_as_it_is():
    program = """
from PIL import Image
before = dict(vars(Image))
import askrank.media.read
print([name for name, value in before.items() if vars(Image)[name] is not value])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_pillow_is_put_back_after_a_read_and_after_a_failure():
    check = Image._decompression_bomb_check
    read(saved(scene(1), "PNG"))
    with pytest.raises(MediaError):
        read(saved(scene(1), "PNG")[:200])
    assert Image._decompression_bomb_check is check


def test_pillow_still_has_the_private_names_that_are_used(monkeypatch):
    checked = []
    monkeypatch.setattr(Image, "_decompression_bomb_check", lambda size, **options: checked.append(size))
    image = Image.open(io.BytesIO(saved(scene(1), "AVIF")))
    assert scene(1).size in checked
    assert callable(image._decoder.get_frame)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("mode", "format", "options"), [("L", "JPEG", {}), ("1", "TIFF", {"compression": "packbits"})])
def test_200_megapixels_are_ordinary(mode, format, options):
    limit = Image.MAX_IMAGE_PIXELS
    assert read(saved(Image.new(mode, (16320, 12240)), format, **options)).size == (512, 384)
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP", "JPEG2000", "PPM"])
def test_pillows_limit_holds_for_the_host_alone(format, monkeypatch):
    content = saved(scene(1), format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert read(content).size == scene(1).size
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(content))


def test_the_hosts_other_threads_keep_pillows_limit_during_a_read(monkeypatch):
    file = io.BytesIO(saved(scene(1), "JPEG"))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with ThreadPoolExecutor() as pool:
        reading = threading.Event()
        opened = pool.submit(lambda: reading.wait() and Image.open(file))
        with own_limit():
            reading.set()
            assert isinstance(opened.exception(), Image.DecompressionBombError)
