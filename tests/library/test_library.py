import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from askrank.library import catalogue
from askrank.tools.protocols import Card, Reply
from askrank.values.errors import CallError, InputError
from tests.library.swatches import Colours, film, library, many, paint

REDS = ["#ff0000", "#801010", "#ff6060", "#a00000", "#ff3030", "#700000", "#ff7070", "#901010"]


@pytest.fixture(params=["vectors in memory", "codes in memory"])
def any_size(request, monkeypatch):
    if request.param == "codes in memory":
        monkeypatch.setattr(catalogue, "WHOLE", 0)


@pytest.fixture
def folder(tmp_path):
    return paint(tmp_path / "photos", {"red.png": "red", "maroon.png": "maroon", "blue.png": "blue"})


def test_search_scans_once_and_then_only_when_told(folder):
    shelf = library(folder)
    assert not shelf.files
    assert [result.id for result in shelf.search("red", 2)] == ["red.png", "maroon.png"]
    paint(folder, {"lime.png": "lime"})
    assert len(shelf.search("lime")) == 3
    shelf.scan()
    assert shelf.search("lime")[0].id == "lime.png"
    assert sorted(shelf.files) == ["blue.png", "lime.png", "maroon.png", "red.png"]


async def test_first_searches_share_one_scan_across_loops_and_threads(folder):
    encoder = Colours(pause=0.05)
    shelf = library(folder, encoder)
    with ThreadPoolExecutor(2) as threads:
        others = [threads.submit(shelf.search, "red"), threads.submit(asyncio.run, shelf.asearch("red"))]
        rankings = await asyncio.gather(*map(asyncio.wrap_future, others), *(shelf.asearch("red") for _ in range(8)))
    assert {ranking[0].id for ranking in (*rankings, shelf.search("red"))} == {"red.png"}
    assert encoder.seen == 3


async def test_a_cancelled_first_search_does_not_fail_the_next(folder):
    encoder = Colours(pause=0.1)
    shelf = library(folder, encoder)
    first, second = (asyncio.create_task(shelf.asearch("red")) for _ in range(2))
    while not encoder.seen and not first.done():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    first.cancel()
    assert len(await second) == 3


def test_bad_input_is_refused_before_any_scan(folder):
    for path in (folder / "nowhere", folder / "red.png", ""):
        with pytest.raises(InputError, match="not a folder"):
            library(path)
    shelf = library(folder)
    for query, n in [(" ", 1), ("red", 0), ("red", 10**6)]:
        with pytest.raises(InputError):
            shelf.search(query, n)
    assert not shelf.files


async def test_an_empty_folder_has_no_results(tmp_path, any_size):
    shelf = library(tmp_path)
    assert (len(await shelf.asearch("red")), await shelf.afirst_stage("red", None)) == (0, [])


async def test_the_shortlist_is_the_head_of_the_exact_order(tmp_path, any_size):
    shelf = library(paint(many(tmp_path, 120), {f"same/{number:03}.png": "lime" for number in range(90)}))
    for query in ("red", "lime", "gray"):
        exact = await shelf.afirst_stage(query, None)
        assert len(exact) == 210
        assert exact == sorted(exact, key=lambda item: (-item.score, item.id))
        assert await shelf.afirst_stage(query, 5) == exact[:5]
        among = {item.id for item in exact[1::2]} | {"unknown.png"}
        assert await shelf.afirst_stage(query, 5, among=among) == exact[1::2][:5]
        assert await shelf.afirst_stage(query, None, among=among) == exact[1::2]
        assert await shelf.afirst_stage(query, 5, among=[]) == []


async def test_one_video_does_not_crowd_out_other_files(tmp_path, any_size):
    film(tmp_path / "long.mp4", REDS)
    shelf = library(tmp_path, settings={"longest_span": 2})
    assert len({result.start for result in await shelf.asearch("red", 6)}) == 6
    spans = [(item.start, item.end) for item, _ in await shelf.aitems("long.mp4")]
    assert spans == sorted(spans) and len(spans) >= 6
    paint(tmp_path, {"blue.png": "blue", "lime.png": "lime"})
    await shelf.ascan()
    ranking = await shelf.asearch("red", 6)
    assert [result.id == "long.mp4" for result in ranking] == [True, True, True, False, False, True]
    assert ranking[0].start == 0


async def test_files_that_changed_or_went_since_the_scan(folder, any_size):
    shelf = library(folder)
    await shelf.ascan()
    (folder / "red.png").unlink()
    paint(folder, {"maroon.png": "lime"})
    changed, same = await shelf.afirst_stage("red", 2)
    assert (changed.id, changed.digest, same.id, bool(same.digest)) == ("maroon.png", None, "blue.png", True)
    assert [skipped.id for skipped in (await shelf.asearch("red")).skipped] == ["red.png"]
    assert await shelf.aitems("red.png") == await shelf.aitems("../unknown.png") == []


def test_a_search_outlives_the_version_that_it_opened(folder, any_size):
    shelf = library(folder)
    shelf.search("red")
    (folder / "blue.png").unlink()
    library(paint(folder, {"lime.png": "lime"})).scan()
    assert [result.id for result in shelf.search("red")] == ["red.png", "maroon.png"]


def test_links_out_of_the_folder(folder, tmp_path):
    outside = paint(tmp_path / "outside", {"lime.png": "lime"})
    (folder / "link.png").symlink_to(outside / "lime.png")
    (folder / "linked").symlink_to(outside)
    assert len(library(folder).search("lime")) == 5
    fenced = library(folder, follow_links=False)
    assert len(fenced.search("lime")) == 3
    (folder / "red.png").unlink()
    (folder / "red.png").symlink_to(outside / "lime.png")
    assert [result.id for result in fenced.search("red")] == ["maroon.png", "blue.png"]


class Describer:
    def __init__(self):
        self.asked, self.failures = 0, 1

    async def card(self):
        return Card("describer", "1", vision=True)

    async def ask(self, requests, view=None):
        self.asked += 1
        if self.asked <= self.failures:
            raise CallError("the server gave up")
        return [Reply("A colour.") for _ in requests]


def test_describing_goes_on_past_a_failed_call_and_repeats_nothing(folder):
    describer = Describer()
    shelf = library(paint(folder, {"copy.png": "red"}), settings={"describer": describer})
    [skipped] = shelf.scan(describe=True).skipped
    assert ("gave up" in skipped.reason, describer.asked) == (True, 3)
    assert (shelf.scan(describe=True).skipped, describer.asked) == ((), 4)
    assert len(shelf.search("red")) == 4
