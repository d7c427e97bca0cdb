"""The main job, with the default models on real photos."""

import asyncio
import shutil
from importlib.resources import files

import av
import pytest
from PIL import Image, ImageOps

from askrank import Library, Reranker
from askrank.runtime import model_queue
from tests.pages import render_pages

pytestmark = pytest.mark.models

PHOTOS = {
    "astronaut.png": "a smiling woman in an orange space suit",
    "camera.png": "a man looking through a camera on a tripod",
    "chelsea.png": "the face of a tabby cat",
    "coffee.png": "a cup of coffee with a spoon",
}


@pytest.fixture(scope="module")
def reranker():
    """With no cache, so that every score is computed."""
    return Reranker(cache_gigabytes=0)


@pytest.fixture
def folder(tmp_path):
    for name in PHOTOS:
        shutil.copy(str(files("skimage") / "data" / name), tmp_path)
    return tmp_path


def test_a_search_finds_each_photo_and_says_why(reranker, folder):
    library = Library(folder, reranker)
    for name, query in PHOTOS.items():
        ranking = library.search(query)
        assert (ranking[0].id, ranking[0].match, ranking.found) == (name, True, True)
    assert {evidence.phrase for evidence in ranking[0].evidence} >= {"a cup of coffee", "a spoon"}
    assert library.search("a dog catching a frisbee").found is False
    assert library.search("please find me photos of a cat")[0].id == "chelsea.png"


def test_names_and_other_languages_are_not_ruled_out(reranker, folder):
    library = Library(folder, reranker)
    [top] = library.search("sarah in a space suit", 1)
    assert (top.id, top.match) == ("astronaut.png", True)
    assert [(e.phrase, e.uncertain) for e in top.evidence if e.phrase == "sarah"] == [("sarah", True)]
    assert library.search("Oliver").found is None
    for query in ("ein Hund im Schnee", "un chien sur la plage", "雪の中の犬"):
        assert library.search(query).found is not False


@pytest.mark.parametrize("query", ["penguins on an ice floe", "a police officer pulls a gun", "a fat guy with a tie"])
def test_a_thing_is_not_taken_for_a_name(reranker, folder, query):
    ranking = Library(folder, reranker).search(query)
    assert not [evidence for evidence in ranking[0].evidence if "someone" in evidence.question]
    assert ranking.found is False


@pytest.mark.parametrize("query", ["eine Katze", "die Katze"])
def test_a_foreign_word_is_asked_as_it_was_typed(reranker, folder, query):
    assert query in reranker.rerank(query, [folder / "chelsea.png"])[0].evidence[0].question


def test_conditions_decide(reranker, folder):
    library = Library(folder, reranker)
    assert library.search("a person without a camera")[0].id == "astronaut.png"
    assert library.search("a cup and a spoon")[0].id == "coffee.png"
    assert {result.id for result in library.search("a cat or a cup", None)} == {"chelsea.png", "coffee.png"}
    assert [library.search(query).found for query in ("exactly one cat", "three cats", "a cup with no spoon")] == [
        True,
        False,
        False,
    ]


def test_a_chair_without_a_cat(reranker, data):
    ranking = Library(data / "odd" / "negation", reranker).search("a chair without a cat", explain=2)
    assert [(result.id, result.match) for result in ranking] == [
        ("chair_no_cat.jpg", True),
        ("cat_on_chair.jpg", False),
    ]


def test_an_instruction_and_a_question(reranker, folder):
    for instruction, best in {"Prefer black and white photos": "camera.png", "Avoid tripods": "astronaut.png"}.items():
        assert Library(folder, reranker).search("a person", instruction=instruction)[0].id == best
    assert "cat" in reranker.ask("What animal is this?", folder / "chelsea.png").answer.lower()
    assert reranker.ask("Is there a spoon?", folder / "coffee.png").answer == "yes"


def test_the_end_of_a_long_query_counts(reranker, folder):
    start = "This is a picture that I saved a while ago and that I would very much like to see again. " * 5
    library = Library(folder, reranker)
    for name, query in PHOTOS.items():
        assert library.search(start + f"It shows {query}.")[0].id == name


def test_texts_are_ranked_for_a_photo(reranker, folder):
    texts = ["a photo", "a dog", "a close-up of a tabby cat with green eyes and long whiskers"]
    assert reranker.rank_texts(folder / "chelsea.png", texts, first_stage="order")[0].id == texts[2]


def test_a_moment_of_a_video_is_found_among_photos(reranker, folder):
    with av.open(folder / "clip.mp4", "w") as file:
        stream = file.add_stream("libx264", rate=1, width=320, height=240)
        for name in ["rocket.jpg"] * 25 + ["motorcycle_left.png"] * 25:
            picture = Image.open(files("skimage") / "data" / name).convert("RGB").resize((320, 240))
            file.mux(stream.encode(av.VideoFrame.from_image(picture)))
        file.mux(stream.encode())
    library = Library(folder, reranker)
    [top] = library.search("a red motorcycle in a garage", 1)
    assert (top.id, top.match) == ("clip.mp4", True)
    assert (top.start, top.end) == pytest.approx((25, 50), abs=1.5)
    for query, shown in {"a motorcycle": True, "a rocket": True, "a tractor": False, "a windmill": False}.items():
        assert reranker.rerank(query, [folder / "clip.mp4"]).found is shown, query


@pytest.mark.parametrize(("clip", "absent"), [("video8929", "a kangaroo"), ("video8655", "a windmill")])
def test_a_clip_that_only_resembles_a_short_query_is_no_match(reranker, data, clip, absent):
    assert reranker.rerank(absent, [data / "msrvtt-dev" / "media" / f"{clip}.mp4"]).found is False


def test_questions_find_their_page_more_often_than_with_the_encoder_alone(tmp_path):
    library, before, after = Library(tmp_path, Reranker(resolution=1024)), 0, 0
    for question, page in render_pages(tmp_path).items():
        ranking = library.search(question, 20)
        before += next(result.id for result in ranking if result.first_rank == 1) == page
        after += ranking[0].id == page
    print(f"The encoder found {before} pages, and askrank {after}.")
    assert after > before


def test_each_way_of_saving_a_photo_ranks_like_the_original(reranker, folder):
    cat, exif = Image.open(folder / "chelsea.png").convert("RGB"), Image.Exif()
    exif[0x0112] = 6
    cat.rotate(90, expand=True).save(folder / "turned.jpg", exif=exif)
    cat.convert("CMYK").save(folder / "cmyk.jpg")
    cat.convert("RGBA").save(folder / "wrong.JPG", "PNG")
    ImageOps.grayscale(cat).convert("I").point(lambda value: value * 257).convert("I;16").save(folder / "deep.png")
    variants = {"chelsea.png", "turned.jpg", "cmyk.jpg", "wrong.JPG", "deep.png"}
    library = Library(folder, reranker)
    for name in ("cat.webp", "cat.avif", "cat.gif", "cat.tif"):
        cat.save(folder / name)
        variants.add(name)
    ranking = library.search(PHOTOS["chelsea.png"], len(variants), explain=len(variants))
    assert {result.id for result in ranking if result.match} == variants


async def test_32_queries_at_once_score_as_they_do_alone(reranker, folder):
    library = Library(folder, reranker)
    queries = [f"{start} {query}" for start in ("", "look,", "here is", "this is") for query in PHOTOS.values()] * 2
    together = await asyncio.gather(*(library.asearch(query, max_looks=2, margin=100) for query in queries))
    for query, ranking in list(zip(queries, together, strict=True))[::7]:
        alone = await library.asearch(query, max_looks=2, margin=100)
        assert [result.id for result in alone] == [result.id for result in ranking]
        assert alone[0].signals == pytest.approx(ranking[0].signals, abs=0.3)


async def test_the_event_loop_runs_on_while_32_queries_wait_for_the_models(reranker, folder):
    loop, library = asyncio.get_running_loop(), Library(folder, reranker)

    async def turn():
        return True

    def hold():
        # If any query waited for the models on the loop, the loop could never take this turn.
        return all(asyncio.run_coroutine_threadsafe(turn(), loop).result(timeout=60) for _ in range(200))

    searches = asyncio.gather(*(library.asearch(f"cat {n}", max_looks=1) for n in range(32)))
    while not searches.done():
        assert await model_queue.run_on_model_thread(hold)
    assert {ranking[0].id for ranking in await searches} == {"chelsea.png"}
