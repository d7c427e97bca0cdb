from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from askrank import Library
from askrank.inference.media_input import laid_out, media_input_of
from askrank.media import long_pictures
from askrank.media.read import read_frames, read_spans
from askrank.storage.cache import Cache
from askrank.values.candidate import CandidateRef
from askrank.values.settings import Settings
from tests.fakes import fake_reranker
from tests.media.clips import scene


def page(size, at):
    """A white page with a red square as wide as itself, `at` a fraction of the way along."""
    picture, width = Image.new("RGB", size, "white"), min(size)
    start = round(at * (max(size) - width))
    picture.paste(Image.new("RGB", (width, width), "red"), (0, start) if size[0] == width else (start, 0))
    return picture


def red_share(picture):
    return (np.asarray(picture)[..., 1] < 128).mean()


async def shown_to_the_model(item, side):
    view = laid_out(await media_input_of(item, Settings(), Cache(0)), Settings())
    assert view.times == ()
    return view.read(side)


@pytest.mark.parametrize("size", [(1080, 12000), (12000, 1080)])
async def test_both_models_see_the_subject_at_a_usable_size(tmp_path, size):
    page(size, 0.55).save(source := str(tmp_path / "a.jpg"))
    (span,) = read_spans(source, 224, frames=8, longest=30)
    assert max(map(red_share, span.frames)) > 0.6
    assert min(span.frames[-1].size) > 200
    (picture,) = await shown_to_the_model(CandidateRef("a", source=source, kind="picture"), 512)
    assert max(picture.size) == 512
    assert red_share(picture) * picture.width * picture.height > 120**2


@pytest.mark.parametrize("size", [(1600, 1200), (1080, 2400), (3000, 1000), (200, 40)])
async def test_ordinary_pictures_are_left_whole(tmp_path, size):
    scene(1, size).save(source := str(tmp_path / "a.jpg"))
    (span,) = read_spans(source, 224, frames=8, longest=30)
    assert (span.times, len(span.frames)) == ((), 1)
    assert await shown_to_the_model(CandidateRef("a", source=source), 512) == read_frames(source, (), 512)


@given(st.integers(81, 1000), st.floats(0, 1), st.booleans())
def test_a_subject_anywhere_fills_most_of_a_tile(length, at, tall):
    tiles = long_pictures.tiles(page((32, length) if tall else (length, 32), at), 32)
    assert max(red_share(tile) for _, tile in tiles) > 0.6
    assert all(0 < centre < 1 for centre, _ in tiles)


@given(st.integers(1, 200), st.integers(600, 30000), st.booleans())
def test_any_long_shape_costs_a_bounded_amount(width, length, tall):
    picture = Image.new("RGB", (width, length) if tall else (length, width))
    assert len(long_pictures.tiles(picture, 224)) <= 48
    assert max(long_pictures.fold(picture, 512).size) <= 512


def test_a_long_picture_is_found_once_by_its_best_part(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    page((100, 1200), 1).save(folder / "long.png")
    Image.new("RGB", (64, 48), "orange").save(folder / "orange.png")
    reranker = fake_reranker(explain=0, max_looks=1)
    paths = [str(folder / "orange.png"), str(folder / "long.png")]
    for ranking in Library(folder, reranker).search("red"), reranker.rerank("red", paths):
        assert [Path(result.id).name for result in ranking] == ["long.png", "orange.png"]
        assert ranking[0].start is None
