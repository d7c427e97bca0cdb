import base64
import shutil
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from askrank.trace.record import Run
from askrank.trace.report import MOST_QUERIES, write_report
from askrank.values.errors import StoreError
from askrank.values.events import Failed
from askrank.values.ranking import Ranking
from tests.trace import runs

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
FITS = "document.documentElement.scrollWidth <= 375"


@pytest.fixture(scope="module")
def ranking(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    noise = np.random.default_rng(0).integers(0, 255, (48, 64, 3), dtype=np.uint8)
    picture = Image.fromarray(noise).resize((320, 240))
    picture.save(folder / "a.png")
    picture.rotate(90, expand=True).save(folder / "b.png")
    with av.open(folder / "clip.mp4", "w") as clip:
        stream = clip.add_stream("mpeg4", rate=4, width=320, height=240)
        for frame in [av.VideoFrame.from_image(picture) for _ in range(8)] + [None]:
            clip.mux(stream.encode(frame))
    return runs.ranking([folder / name for name in ("a.png", "b.png", "missing.png", "clip.mp4")])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


# Not for the whole session: playwright keeps an event loop running in this thread.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser):
    """A phone with no network. Whatever a page asks for beyond itself fails the test."""
    with browser.new_context(offline=True, viewport={"width": 375, "height": 700}) as context:
        page, asked = context.new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        yield page
    assert [url for url in asked if not url.startswith("data:") and not url.endswith("/report.html")] == []


def test_steps_open_and_the_page_fits_a_phone(page, path, ranking):
    write_report(path, [runs.run(ranking)])
    page.goto(path.as_uri())
    prompt = page.get_by_text("List the key phrases.")
    assert not prompt.is_visible()
    page.get_by_text("extract_phrases").click()
    assert prompt.is_visible()
    assert page.evaluate(FITS)


def test_pictures_moves_answers_terms_and_regions_show(page, path, ranking):
    write_report(path, [ranking], relevant={ranking.query: {"cup.png"}})
    page.goto(path.as_uri())
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    assert page.locator(".moved").all_inner_texts() == ["↑ from 3", "↓ from 1", "↓ from 2", "stayed"]
    assert "cup.png" in page.locator(".card.right").inner_text()
    assert page.locator(".answer.uncertain").all_inner_texts() == ["Uncertain +0.3"]
    assert page.locator(".sides mark").all_inner_texts() == ["cat", "cats"]
    picture, region = page.locator("img").first.bounding_box(), page.locator(".region").bounding_box()
    for place, size, start, share in [("x", "width", 0.1, 0.5), ("y", "height", 0.2, 0.7)]:
        assert region[place] == pytest.approx(picture[place] + start * picture[size], abs=1)
        assert region[size] == pytest.approx(share * picture[size], abs=1)


def test_markup_shows_as_text(page, path, ranking):
    markup = "\"'></title></pre><i id=made>{{7*7}}</i>" + "W" * 90
    run = runs.saying(markup + "\udce9", ranking[0].source)
    write_report(path, [run, run], summary=[[markup], [markup]])
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.locator("#made, script").count() == 0
    for place in ("h2", ".card .words", ".answer", ".reply", ".summary td", ".index a"):
        assert markup in page.locator(place).first.inner_text()
    assert page.evaluate(FITS)


def test_a_notebook_keeps_its_own_styles(page, path, ranking):
    notebook = "<meta charset=utf-8><h2 id=own class='card yes'>A notebook</h2>"
    style = "[own, document.body].map(e => getComputedStyle(e)).map(s => [s.font, s.color, s.margin, s.boxSizing])"
    styles = []
    for output in ("", ranking._repr_html_()):
        path.write_text(notebook + output, encoding="utf-8")
        page.goto(path.as_uri())
        styles.append(page.evaluate(style))
    assert styles[0] == styles[1]
    assert page.locator(".askrank .cards").evaluate("cards => getComputedStyle(cards).display") == "grid"


def test_only_decoded_pictures_are_embedded(path, tmp_path):
    (notes := tmp_path / "notes.jpg").write_text("private notes")
    write_report(path, [runs.ranking([notes, tmp_path, "memory:gone", "data:image/png;base64,[omitted-1]"])])
    assert "<img" not in path.read_text()
    assert base64.b64encode(b"private note").decode() not in path.read_text()


def test_ranked_texts_share_one_picture(path, ranking):
    texts = tuple(replace(ranking[1], id=text) for text in ("a cat", "a dog"))
    write_report(path, [Ranking("b.png", texts)])
    assert path.read_text().count("<img") == 1


def test_failed_and_empty_runs_say_so_without_secrets(path):
    write_report(path, [Run("", (Failed("no reply from http://me:SECRET@example.org"),)), Ranking("a cat")])
    assert "The run failed: no reply from http://[hidden]@example.org" in path.read_text()
    assert "Nothing matches" in path.read_text()


def test_a_thousand_queries_stay_small_and_a_late_loss_is_shown(path, ranking):
    many = [replace(ranking, query=f"query {n}", failed=()) for n in range(1, 1001)]
    relevant = {one.query: {"pets/cat.png"} for one in many} | {"query 1000": {"cup.png"}}
    write_report(path, many, relevant=relevant)
    text = path.read_text()
    assert text.count("<section") == MOST_QUERIES
    assert "<h2>query 1000</h2>" in text
    assert "query 999" in text
    assert len(text) < 8_000_000


def test_a_report_is_private_and_replaces_only_a_report(path):
    write_report(path, [Ranking("first")])
    write_report(path, [Ranking("second")])
    assert "second" in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600
    path.write_text("my own page")
    with pytest.raises(StoreError, match="no askrank report"):
        write_report(path, [])
    assert path.read_text() == "my own page"
