import asyncio
import base64
import io
import math
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from askrank import Candidate
from askrank.tools.protocols import Card, Check, Likelihood, Reply, Write
from askrank.trace.record import read_trace
from askrank.values.errors import InputError, ModelError
from askrank.values.events import Failed, Finished, Started
from askrank.values.limits import MAX_CANDIDATES, MAX_QUERY_CHARACTERS
from askrank.values.steps import Step
from tests.fakes import COLOURS, ColourModel, fake_reranker, swatch, swatches
from tests.library.swatches import film


@pytest.fixture
def files(tmp_path):
    return swatches(tmp_path)


def names(ranking):
    return [Path(result.id).stem for result in ranking]


def listed(reranker, query, files, **options):
    return reranker.rerank(query, files, first_stage="order", **options)


def test_the_model_moves_the_right_candidate_up_and_says_why(files):
    ranking = listed(fake_reranker(), "a blue square", files)
    assert names(ranking) == ["blue", "red", "green", "yellow", "purple", "orange", "white"]
    assert (ranking[0].rank, ranking[0].first_rank, ranking[0].match, ranking.found) == (1, 3, True, True)
    assert [evidence.answer for evidence in ranking[0].evidence] == ["yes"]
    assert [result.match for result in ranking[1:]] == [False] * 4 + [None] * 2
    assert ranking.looks == 5
    assert set(ranking.weights) >= {"first_stage", "likelihood", "whole"}
    assert ranking.models["model"] == "fake:colours@1"


def test_a_plain_list_is_scored_by_the_encoder(files):
    ranking = fake_reranker().rerank("white", files)
    assert (names(ranking)[0], ranking[0].first_rank) == ("white", 1)


def test_no_candidates():
    ranking = fake_reranker().rerank("anything", [])
    assert (list(ranking), ranking.found) == ([], False)


def test_one_candidate_gets_a_verdict(files):
    [result] = fake_reranker().rerank("blue", files[:1])
    assert (result.rank, result.match, result.score) == (1, False, pytest.approx(0.047, abs=1e-3))


def test_duplicates_both_stay(files):
    ranking = fake_reranker().rerank("red", [files[0], files[1], files[0]])
    assert names(ranking) == ["red", "red", "green"]
    assert [result.position for result in ranking] == [0, 2, 1]


def test_scores_that_are_all_equal_say_nothing_so_the_encoder_scores(files):
    assert names(fake_reranker().rerank("white", [Candidate(file, score=0.5) for file in files]))[0] == "white"


def test_distances_are_lower_is_better(files):
    ranking = fake_reranker().rerank("a square", [Candidate(file, distance=-i) for i, file in enumerate(files)])
    assert names(ranking) == COLOURS[::-1]


def test_scores_and_distances_cannot_be_mixed(files):
    with pytest.raises(InputError, match="every candidate"):
        fake_reranker().rerank("red", [Candidate(files[0], score=1), Candidate(files[1], distance=1)])


def test_nan_ranks_last_and_infinity_first(files):
    scores = [math.nan, 0.2, math.inf, 0.1]
    ranking = fake_reranker().rerank("a square", [Candidate(f, score=s) for f, s in zip(files, scores, strict=False)])
    assert names(ranking) == ["blue", "green", "yellow", "red"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.floats(), min_size=8, max_size=8),
    st.randoms(use_true_random=False),
    st.sampled_from(COLOURS),
    st.sampled_from(["fitted", "minmax"]),
)
def test_the_output_is_the_readable_input_whatever_its_order(files, scores, shuffler, colour, fusion):
    candidates = [Candidate(file, score=score) for file, score in zip([*files, "gone.jpg"], scores, strict=True)]
    reranker = fake_reranker(fusion=fusion)
    ranking = reranker.rerank(colour, candidates)
    shuffler.shuffle(candidates)
    again = reranker.rerank(colour, candidates)
    assert sorted(names(ranking)) == sorted(COLOURS)
    assert [skipped.id for skipped in ranking.skipped] == ["gone.jpg"]
    assert [(r.id, r.score) for r in again] == [(r.id, r.score) for r in ranking]
    assert [r.score for r in ranking] == sorted((r.score for r in ranking), reverse=True)
    assert all(0 <= result.score <= 1 for result in ranking)


def test_a_look_for_evidence_can_find_the_match(files):
    few, many = (listed(fake_reranker(max_looks=2), "white", files, explain=n) for n in (0, 7))
    assert (few.looks, names(few)) == (2, COLOURS)
    assert (many.looks, names(many)[0], many[0].match) == (7, "white", True)


def test_a_lone_leader_with_no_evidence_wanted_calls_no_model(files):
    model = ColourModel()
    assert listed(fake_reranker(model=model, explain=0, max_looks=1), "red", files).found is None
    assert model.asked == []


def test_only_matches_returns_what_was_confirmed(files):
    assert names(listed(fake_reranker(), "white", files, only_matches=True)) == ["white"]
    bounded = listed(fake_reranker(), "white", files, only_matches=True, max_looks=3)
    assert (names(bounded), bounded.looks, bounded.found) == ([], 3, False)
    assert "first 3" in bounded.notes[0]


def test_a_failed_look_is_listed_and_is_neither_dropped_nor_a_no(files):
    model = ColourModel(fails=["green"])
    reranker = fake_reranker(model=model)
    ranking = listed(reranker, "blue", files)
    [green] = [result for result in ranking if result.failed]
    assert (green.match, [failed.id for failed in ranking.failed]) == (None, [files[1]])
    assert green.parts["whole"] == green.parts["likelihood"] == 0
    model.fails = ()
    assert listed(reranker, "blue", files).failed == ()


def test_if_every_look_fails_that_is_an_error_and_the_trace_says_so(files, tmp_path):
    reranker = fake_reranker(model=ColourModel(fails=COLOURS), trace=tmp_path / "trace.jsonl")
    with pytest.raises(ModelError, match="Every call"):
        listed(reranker, "blue", files)
    [run] = read_trace(tmp_path / "trace.jsonl")
    assert "Every call" in run.error
    assert sum(bool(call.error) for step in run.steps for call in step.calls) >= 5


def test_a_model_that_never_says_yes_or_no_is_an_error(files):
    class Rambler(ColourModel):
        def reply(self, request, colour):
            return super().reply(Write("", 1), colour) if isinstance(request, Check) else super().reply(request, colour)

    with pytest.raises(ModelError, match="yes or no"):
        listed(fake_reranker(model=Rambler()), "blue", files)


def test_a_file_that_breaks_past_its_header_is_skipped(files, tmp_path):
    noise = random.Random(0).randbytes(64 * 48 * 3)
    picture = swatch("red")
    picture.frombytes(noise)
    picture.save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:2000])
    ranking = listed(fake_reranker(), "red", [str(tmp_path / "cut.png"), *files])
    assert (names(ranking), len(ranking.skipped)) == (COLOURS, 1)
    with pytest.raises(InputError, match="None of the candidates"):
        listed(fake_reranker(), "red", [str(tmp_path / "cut.png")])


def test_nothing_readable_is_an_error():
    with pytest.raises(InputError, match=r"gone\.jpg"):
        fake_reranker().rerank("red", ["gone.jpg"])


def test_media_may_be_in_memory_and_a_loader_runs_only_if_it_is_looked_at(files):
    file = io.BytesIO()
    swatch("green").save(file, "PNG")
    text, loaded = base64.b64encode(file.getvalue()).decode(), []
    media = [swatch("red"), file.getvalue(), text, f"data:image/png;base64,{text}", lambda: loaded.append(1)]
    ranking = listed(fake_reranker(max_looks=4), "green", media)
    assert {r.id: r.match for r in ranking} == {"#1": True, "#2": True, "#3": True, "#0": False, "#4": None}
    assert loaded == []


def test_fusion_uses_only_the_signals_that_the_back_end_has(files):
    class Server(ColourModel):
        async def card(self):
            return Card("fake:server", "1", vision=True)

    model = Server()
    assert "likelihood" not in listed(fake_reranker(model=model), "blue", files).weights
    assert not any(isinstance(request, Likelihood) for request, _ in model.asked)


def test_replies_are_cached_but_a_changed_prompt_is_asked_afresh(files):
    model = ColourModel()
    reranker = fake_reranker(model=model)
    listed(reranker, "blue", files)
    model.asked.clear()
    assert all(call.cached for step in listed(reranker, "blue", files).steps for call in step.calls)
    listed(reranker, "blue", files, prompts={"check_query": "Is it {query}?"})
    assert {request for request, _ in model.asked} == {Check("Is it blue?")}


def test_texts_are_ranked_for_a_picture_with_their_prior_taken_off(files):
    ranking = fake_reranker().rank_texts(files[2], ["a red thing", "a blue thing", "green"], first_stage="order")
    assert (ranking[0].id, ranking[0].match, ranking.weights["prior"] < 0) == ("a blue thing", True, True)


@pytest.mark.parametrize("query", ["", "  \n", "?", "x" * (MAX_QUERY_CHARACTERS + 1)])
def test_an_empty_or_endless_query_is_refused_before_any_call(files, query):
    model = ColourModel()
    with pytest.raises(InputError):
        fake_reranker(model=model).rerank(query, files)
    assert model.asked == []


@pytest.mark.parametrize("query", ["BLUE", "https://example.org/blue", "/tmp/blue.jpg", "{query} $x <image> blue"])
def test_odd_queries_are_plain_words(files, query):
    ranking = listed(fake_reranker(), query, files)
    assert (names(ranking)[0], ranking.query) == ("blue", query)
    assert query.lower() in ranking[0].evidence[0].question


def test_endless_candidates_are_refused_without_reading_them_all():
    with pytest.raises(InputError, match=f"{MAX_CANDIDATES:,}"):
        fake_reranker().rerank("red", iter(lambda: "a.jpg", None))


@pytest.mark.parametrize(
    ("query", "language"),
    [("ein Hund", "German"), ("雪の中の犬", "English"), ("un chien", "French, not English"), ("playa", "Spanish")],
)
def test_a_language_that_the_models_cannot_read_is_never_ruled_out(files, query, language):
    ranking = listed(fake_reranker(model=ColourModel(language=language)), query, files)
    assert (ranking.found, ranking[0].match, len(ranking.notes)) == (None, None, 1)


@pytest.mark.parametrize("query", ["a cactus in bloom", "a guitar", "sunflower"])
def test_plain_english_is_judged_whatever_language_the_model_takes_it_for(files, query):
    assert listed(fake_reranker(model=ColourModel(language="Spanish")), query, files).found is False


def test_a_language_that_the_user_vouches_for_is_judged(files):
    reranker = fake_reranker(model=ColourModel(language="German"), languages=["English", "German"])
    assert listed(reranker, "ein Hund", files).found is False


def test_the_sync_verb_works_again_and_again_and_from_threads(files):
    reranker = fake_reranker()
    with ThreadPoolExecutor(8) as pool:
        leaders = list(pool.map(lambda colour: names(reranker.rerank(colour, files))[0], COLOURS * 3))
    assert leaders == COLOURS * 3


async def test_the_sync_verb_works_inside_a_running_loop(files):
    assert names(fake_reranker().rerank("blue", files))[0] == "blue"


async def test_no_file_is_read_on_the_event_loop():
    threads = set()

    def load():
        threads.add(threading.current_thread())
        return swatch("red")

    reranker = fake_reranker()
    await asyncio.gather(*(reranker.arerank(f"red {n}", [load, swatch("blue")]) for n in range(32)))
    assert threads
    assert threading.current_thread() not in threads


async def test_a_query_that_takes_too_long_ends(files):
    with pytest.raises(ModelError, match="timeout"):
        await fake_reranker(model=ColourModel(delay=60), timeout=0.2).arerank("red", files)


async def test_events_come_as_each_step_ends(files):
    events = [event async for event in fake_reranker(max_looks=2).astream("red", files)]
    assert (type(events[0]), type(events[-1])) == (Started, Finished)
    nodes = [event.node for event in events if isinstance(event, Step)]
    assert (
        " ".join(nodes) == "parse_query retrieve shortlist extract_phrases write_questions "
        "answer answer drop_uncertain look_further fuse"
    )


async def test_a_stream_that_fails_says_so_and_then_raises(files):
    events = []
    with pytest.raises(ModelError):
        async for event in fake_reranker(model=ColourModel(fails=COLOURS)).astream("red", files):
            events.append(event)
    assert isinstance(events[-1], Failed)


@pytest.mark.parametrize(
    "wrong",
    [
        {"recipe": "nope"},
        {"model": "qwen"},
        {"k": 0},
        {"colour": 1},
        {"without": ["x"]},
        {"preset": "x"},
        {"weights": {"x": 1}},
        {"weights": "gone.json"},
    ],
)
def test_wrong_settings_are_refused_at_once(wrong):
    with pytest.raises(InputError):
        fake_reranker(**wrong)


@pytest.mark.parametrize(("tiled", "shown"), [(True, [(128, 96)]), (False, [(64, 48)] * 4)])
def test_a_clip_is_shown_as_a_grid_or_as_frames(tmp_path, tiled, shown):
    class Watcher(ColourModel):
        async def ask(self, requests, view=None):
            if view:
                self.sizes = [picture.size for picture in view.read(512)]
            return await super().ask(requests, view)

    swatch("red").save(tmp_path / "a.gif", save_all=True, append_images=map(swatch, COLOURS[1:]), duration=1000)
    model = Watcher()
    [result] = fake_reranker(model=model, tile_frames=tiled).rerank("red", [tmp_path / "a.gif"])
    assert (model.sizes, result.start, result.end) == (shown, 0, pytest.approx(7, abs=0.1))
    assert "video" in result.evidence[0].question


def test_in_a_mixed_list_each_candidate_is_called_what_it_is(files, tmp_path):
    swatch("red").save(tmp_path / "a.gif", save_all=True, append_images=[swatch("orange")], duration=1000)
    ranking = listed(fake_reranker(), "red", [str(tmp_path / "a.gif"), files[0]])
    asked = {
        Path(result.id).suffix: [evidence.question.split()[-3] for evidence in result.evidence] for result in ranking
    }
    assert asked == {".gif": ["video"], ".png": ["picture"]}


def test_a_server_is_asked_which_capitalised_words_are_people(files):
    class Server(ColourModel):
        async def card(self):
            return Card("fake:server", "1", vision=True)

        def reply(self, request, colour):
            if isinstance(request, Check) and not colour:
                return Reply(value=3.0 if request.prompt.startswith('Is "Maria"') else -3.0)
            return super().reply(request, colour)

    [top, *_] = fake_reranker(model=Server()).rerank("Maria in a red Ferrari", files)
    assert top.evidence[0].question.endswith("someone in a red Ferrari?")
    assert [evidence.phrase for evidence in top.evidence if evidence.uncertain] == ["Maria"]


def test_the_first_stage_is_checked(files):
    assert names(fake_reranker(max_looks=1).rerank("white", files, first_stage="encoder"))[0] == "white"
    with pytest.raises(InputError, match="first_stage"):
        fake_reranker().rerank("white", files, first_stage="ordered")


def test_a_callers_own_timeout_is_not_taken_for_the_querys(files):
    def hear(event):
        if isinstance(event, Step):
            raise TimeoutError("my socket")

    with pytest.raises(TimeoutError, match="my socket"):
        fake_reranker().rerank("blue", files, on_event=hear, timeout=60)


@pytest.mark.parametrize("fusion", ["fitted", "minmax"])
def test_a_signal_with_no_weight_has_no_say(files, fusion):
    reranker, nothing = fake_reranker(fusion=fusion), dict.fromkeys(["first_stage", "likelihood", "whole"], 0)
    unweighted = reranker.rerank("blue", files, first_stage="order", weights=nothing)
    assert names(unweighted) == COLOURS
    assert {part for result in unweighted for part in result.parts.values()} == {0}
    assert names(reranker.rerank("blue", files, first_stage="order", weights=nothing | {"whole": 1}))[0] == "blue"


def test_a_calls_prompts_are_read_once(files, tmp_path):
    (prompt := tmp_path / "check_query.txt").write_text("Is it {query}?")
    ranking = fake_reranker().rerank("blue", files, prompts=tmp_path, on_event=lambda _: prompt.unlink(missing_ok=True))
    assert ranking[0].evidence[0].question == "Is it blue?"


@pytest.mark.parametrize("first_stage", [None, "order"])
def test_files_that_come_again_are_not_decoded_again_until_they_change(files, tmp_path, monkeypatch, first_stage):
    film(clip := tmp_path / "clip.mp4", ["black", "blue"])
    reranker, candidates = fake_reranker(), [clip, *files[:2]]
    first = reranker.rerank("blue", candidates, first_stage=first_stage)
    with monkeypatch.context() as patch:
        patch.setattr("askrank.media.scenes.sample", None)
        patch.setattr("askrank.media.pictures.decode", None)
        assert reranker.rerank("blue", candidates, first_stage=first_stage).results == first.results
    swatch("purple").save(files[0])
    assert reranker.rerank("purple", candidates, first_stage=first_stage)[0].id == files[0]
