import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st
from PIL import PngImagePlugin

from askrank.media import pixels
from askrank.media.read import read_spans
from tests.media.clips import scene


def test_large_pictures_are_in_memory_one_at_a_time(tmp_path, monkeypatch):
    scene(1, (600, 400)).save(tmp_path / "a.png")
    monkeypatch.setattr(pixels, "BUDGET", pixels.PixelBudget(600 * 400 * 3 // 2))
    decoded, counts = weakref.WeakValueDictionary(), []
    allocate = PngImagePlugin.PngImageFile.load_prepare

    def counted(image):
        decoded[id(image)] = image
        counts.append(len(decoded))
        allocate(image)

    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load_prepare", counted)
    # Each reader stays suspended at its first span, as it does while the encoder works.
    readers = [read_spans(str(tmp_path / "a.png"), 32, frames=1, longest=30) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(next, readers))
    assert counts == [1] * 8


def test_small_pictures_are_decoded_together():
    budget, everyone = pixels.PixelBudget(400), threading.Barrier(4, timeout=30)

    def decode(_):
        with budget.reserve((10, 10)):
            return everyone.wait()

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(decode, range(4))) == [0, 1, 2, 3]


@given(st.lists(st.integers(1, 150), max_size=12))
def test_every_picture_gets_a_turn_within_the_budget(sizes):
    budget, inside = pixels.PixelBudget(100), []

    def decode(size):
        with budget.reserve((size, 1)):
            inside.append(size)
            scene(1)  # Pillow lets other threads run.
            together = inside.copy()
            inside.remove(size)
        return together

    with ThreadPoolExecutor(6) as pool:
        assert all(len(together) == 1 or sum(together) <= 100 for together in pool.map(decode, sizes))
