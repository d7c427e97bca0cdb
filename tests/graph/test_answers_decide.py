"""Conditions, the one score, and looking further."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver

from askrank import Candidate, Library, Ranking
from askrank.query.instruction import preferences_in
from askrank.scoring.answers import SURE, support
from askrank.storage.weights import own_file, save_weights
from askrank.tools.protocols import Card, Check, Reply, Write
from askrank.values.errors import CallError, InputError
from askrank.values.weights import FitKey, FusionParams
from tests.fakes import COLOURS, ColourEncoder, ColourModel, fake_reranker, swatch, swatches
from tests.graph.scenes import SceneDetector, SceneModel, pictures
from tests.library.swatches import film

SCENES = ["chair cat", "cat cat", "rabbit sofa", "chair", "dog dog dog", "dog dog", "rabbit", "chair dog"]
THREAD = {"configurable": {"thread_id": "1"}}

unscoped = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def ranked(model, query, *, scores=None, reranker=None, **options):
    candidates = [
        Candidate(one, score=scores and scores[index]) for index, one in enumerate(pictures(len(model.scenes)))
    ]
    options.setdefault("first_stage", None if scores else "order")
    return fake_reranker(model=model, cache_gigabytes=0, **reranker or {}).rerank(query, candidates, **options)


def matches(ranking):
    return sorted(result.position for result in ranking if result.match)


@pytest.mark.parametrize("recipe", ["verify", "visa"])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("a chair without a cat", [3, 7]),
        ("a chair with no cats or dogs", [3]),
        ("a chair and a dog", [7]),
        ("a cat or a rabbit, but no sofa", [0, 1, 6]),
        ("exactly two dogs", [5]),
        ("2 cats", [1]),
        ("at least two dogs", [4, 5]),
        ("at most two dogs", [5, 7]),
        ("no dogs", [0, 1, 2, 3, 6]),
    ],
)
def test_the_logic_is_applied_to_positive_questions(query, expected, recipe):
    class Bounded(SceneModel):
        def value(self, request, number):
            between = "between one and two" in request.prompt
            return (4.0 if 0 < SCENES[number].count("dog") < 3 else -4.0) if between else super().value(request, number)

    model = Bounded(SCENES)
    without = ["description", "answers"] if recipe == "visa" else []
    ranking = ranked(model, query, reranker={"recipe": recipe}, explain=8, without=without)
    assert matches(ranking) == expected
    assert not [prompt for prompt in model.prompts if " no " in prompt.replace("yes or no", "") or "without" in prompt]


def test_the_evidence_says_which_answer_was_wanted():
    [best, *_] = ranked(SceneModel(SCENES), "a chair without a cat")
    assert [(e.phrase, e.answer, e.wanted) for e in best.evidence] == [("a chair", "yes", True), ("a cat", "no", False)]


def helped(query, sure):
    aids = {"count_objects": True, "detector": SceneDetector(SCENES)}
    return ranked(SceneModel(SCENES, sure, likelihood=True), query, reranker=aids, explain=8)


def test_counting_reads_the_models_digits():
    [best, *_] = helped("two dogs", 4.0)
    assert (best.position, [(e.by, e.answer, e.count) for e in best.evidence]) == (
        5,
        [("model", "yes", 2), ("detector", "yes", 2)],
    )


@pytest.mark.parametrize(
    ("query", "expected"), [("dogs", [4, 5, 7]), ("a dog or a cat, but no people", [0, 1, 4, 5, 7])]
)
def test_the_detector_settles_the_models_doubts_about_what_it_knows(query, expected):
    assert matches(helped(query, 0.1)) == expected
    assert {evidence.by for result in helped("a rabbit", 0.1) for evidence in result.evidence} == {"model"}


@pytest.mark.parametrize("query", ["a dog", "a dog without a cat", "at least two dogs"])
def test_what_the_detector_misses_does_not_overrule_a_sure_model(query):
    aids = {"count_objects": True, "detector": SceneDetector([""])}
    assert ranked(SceneModel(["dog dog"], 3.0, likelihood=True), query, reranker=aids).found


def test_the_first_stage_steers_away_from_what_is_unwanted(tmp_path):
    ranking = fake_reranker().rerank("a wall that is not red", swatches(tmp_path), max_looks=0)
    assert (ranking.looks, ranking[-1].id) == (0, str(tmp_path / "red.png"))


@pytest.mark.parametrize("edit", [[{"any_of": ["a rabbit"]}, {"any_of": ["a sofa"], "wanted": False}]])
def test_a_host_edits_the_conditions(tmp_path, edit):
    files = [tmp_path / f"{number}.png" for number in range(len(SCENES))]
    for picture, file in zip(pictures(len(SCENES)), files, strict=True):
        picture.save(file)
    graph = fake_reranker(model=SceneModel(SCENES)).build_graph(
        checkpointer=InMemorySaver(), interrupt_after=["parse_query"]
    )
    graph.invoke({"query": "a chair without a cat", "candidates": files, "first_stage": "order"}, THREAD)
    assert [condition["wanted"] for condition in graph.get_state(THREAD).values["conditions"]] == [True, False]
    for bad in ("a cat", [{"any_of": []}], [{"any_of": ["cats"], "at_least": 3, "at_most": 1}]):
        with pytest.raises(InputError, match="conditions"):
            graph.update_state(THREAD, {"conditions": bad})
    graph.update_state(THREAD, {"conditions": edit})
    assert matches(Ranking.from_dict(graph.invoke(None, THREAD)["ranking"])) == [6]


CHAIR_NO_CAT = json.dumps({"conditions": [{"any_of": ["a chair"]}, {"any_of": ["a cat"], "wanted": False}]})


@pytest.mark.parametrize(
    ("query", "written"),
    [("ein Stuhl ohne Katze", CHAIR_NO_CAT), ("a chair, no cat", "{"), ("a chair, no cat", '{"conditions": [{}]}')],
)
def test_a_capable_writer_gives_the_conditions_and_the_cue_words_stand_in_for_a_bad_reply(query, written):
    class Writer(SceneModel):
        async def card(self):
            return Card("fake:writer", "1", structured_output=True)

        async def ask(self, requests, view=None):
            return [Reply(written)] if isinstance(requests[0], Write) else await super().ask(requests)

    ranking = ranked(SceneModel(SCENES), query, reranker={"writer": Writer([])}, explain=8)
    assert (matches(ranking), ranking[-1].match) == ([3, 7], False)


def test_videos_of_leaves_pictures_out_and_photos_of_leaves_nothing_out(tmp_path):
    files = swatches(tmp_path, ["red", "blue"])
    library = Library(tmp_path, fake_reranker())
    (tmp_path / "broken.png").write_bytes(b"no picture")
    assert "there is none" in library.search("videos of red").notes[0]
    film(tmp_path / "clip.mp4", ["orange", "orange"])
    library.scan()
    assert [result.id for result in library.search("videos of red")] == ["clip.mp4"]
    assert len(library.search("photos of red")) == 3
    given_ones = library.reranker.rerank("find a video of a wall", [*files, tmp_path / "clip.mp4"], first_stage="order")
    assert [result.position for result in given_ones] == [2, 0, 1]
    assert library.reranker.rerank("videos of red", [*files, tmp_path / "clip.mp4"], explain=3).found is False
    assert library.reranker.rerank("videos of red", files).found


class Scripted(SceneModel):
    """Gives the log-odds in `scenes`: for each picture, by the question's last word."""

    def value(self, request, number):
        return self.scenes[number][request.prompt.rstrip("?").split()[-1]] if isinstance(request, Check) else -number


ANSWERS = st.lists(
    st.fixed_dictionaries(dict.fromkeys(["dog", "cat", "dogs"], st.floats(-30, 30))), min_size=1, max_size=16
)
FITTED = FusionParams(
    {"first_stage": 1.0, "whole": 0.1, "conditions": 0.1},
    {"whole": 0.1, "bias": 2.0},
    encoder_verdict={"likeness": 0.5, "whole": 0.3, "bias": -1.0},
    logits=True,
)


@unscoped
@given(
    ANSWERS,
    st.sampled_from(["a dog", "a dog without a cat", "exactly two dogs", "a dog or a cat"]),
    st.sampled_from([None, "order", "encoder"]),
    st.booleans(),
    st.integers(0, 6),
)
def test_one_score_ranks_and_decides(answers, query, first_stage, is_fitted, explain):
    own_file().unlink(missing_ok=True)
    if is_fitted:
        keys = [
            FitKey("verify", "fake:scenes", name, query=of)
            for name in ("order", "scores", "fake:encoder")
            for of in ("short", "conditions")
        ]
        save_weights(own_file(), dict.fromkeys(keys, FITTED))
    scores = [8.0 - index for index in range(len(answers))]
    ranking = ranked(Scripted(answers, likelihood=True), query, scores=scores, first_stage=first_stage, explain=explain)

    verdicts = [result.match for result in ranking]
    assert [result.score for result in ranking] == sorted((result.score for result in ranking), reverse=True)
    assert verdicts[: verdicts.count(True)] == [True] * verdicts.count(True)
    assert True in verdicts or verdicts[: ranking.looks] == [False] * ranking.looks
    for result in ranking:
        assert result.match is ((result.score >= 0.5) if result.first_rank <= ranking.looks else None)
        explicit = [evidence for evidence in result.evidence if not evidence.wanted or "exactly" in evidence.question]
        assert not (result.match and any(support(evidence) <= -SURE for evidence in explicit))


@pytest.mark.parametrize("sure", [2.0, 15.0])
@pytest.mark.parametrize("first_stage", [None, "order", "encoder"])
@pytest.mark.parametrize("place", range(12))
def test_a_model_that_is_always_right_finds_the_only_match_with_no_fit(place, first_stage, sure):
    model = SceneModel(["dog" if index == place else "cat" for index in range(30)], sure)
    ranking = ranked(model, "a dog", scores=[-(10.0**index) for index in range(30)], first_stage=first_stage)
    assert (ranking[0].position, ranking[0].match, ranking.notes) == (place, True, ())
    assert len(model.looked) == len(set(model.looked)) == ranking.looks <= max(place + 4, 5)


@pytest.mark.parametrize(("max_looks", "looks"), [(None, 12), (7, 7), (15, 15)])
def test_the_budget_ends_the_search_and_a_note_says_so(max_looks, looks):
    ranking = ranked(SceneModel(["cat"] * 30), "a dog", max_looks=max_looks)
    assert (ranking.found, ranking.looks) == (False, looks)
    assert f"first {looks} candidates" in ranking.notes[0]


def test_it_looks_no_further_than_the_encoder_leaves_a_chance():
    save_weights(own_file(), {FitKey("verify", "fake:scenes", "fake:encoder", query="short"): FITTED})
    ranking = ranked(
        SceneModel(["cat"] * 30, 30.0), "a dog", scores=[8.0 - n for n in range(30)], first_stage="encoder"
    )
    assert (ranking.found, ranking.looks, ranking.notes) == (False, 8, ())


def test_where_the_encoder_decides_it_is_among_the_evidence():
    save_weights(own_file(), {FitKey("verify", "fake:scenes", "fake:encoder", query="short"): FITTED})
    for score, scene, answers in [(-5.0, "dog", ["yes", "no"]), (9.0, "cat", ["no", "yes"]), (9.0, "dog", ["yes"])]:
        [result] = ranked(SceneModel([scene], 1.0), "a dog", scores=[score], first_stage="encoder")
        assert ([evidence.answer for evidence in result.evidence], result.match) == (answers, score > 0)


def test_uncertain_answers_alone_confirm_nothing_and_do_not_say_that_nothing_matches():
    ranking = ranked(SceneModel(["dog"], 0.5), "a dog")
    assert (ranking[0].match, ranking.found) == (False, None)


def test_a_later_round_with_a_video_gets_questions_of_its_own(tmp_path):
    swatch("blue").save(clip := tmp_path / "a.gif", save_all=True, append_images=[swatch("navy")], duration=1000)
    [best, *_] = fake_reranker().rerank("blue", [swatch("red")] * 6 + [clip], first_stage="order")
    assert (best.position, best.match, "video" in best.evidence[0].question) == (6, True, True)


def test_texts_are_looked_at_further_too():
    texts = [f"red thing number {number}" for number in range(7)] + ["a blue thing"]
    assert fake_reranker().rank_texts(swatch("blue"), texts, first_stage="order")[0].id == "a blue thing"


@pytest.fixture
def dogs(tmp_path):
    """A library that the encoder cannot order, so that it lists the files by name. Dogs end at number 59."""

    class Blind(ColourEncoder):
        async def embed_pictures(self, frames):
            return await super().embed_pictures([swatch("grey")] * len(frames))

    scenes = ["dog" if (number < 60 and number % 9 in (0, 5)) or number == 99 else "cat" for number in range(100)]
    for number, picture in enumerate(pictures(100)):
        picture.save(tmp_path / f"{number:02}.png")
    return Library(tmp_path, fake_reranker(model=SceneModel(scenes), encoder=Blind()))


def test_every_match_is_found_until_a_run_of_refusals(dogs):
    ranking = dogs.search("a dog", n=None)
    assert sorted(int(result.id[:2]) for result in ranking) == [n for n in range(60) if n % 9 in (0, 5)]
    assert (ranking.looks, ranking.notes) == (72, ())


def test_a_list_that_is_cut_off_says_that_there_may_be_more(dogs):
    for options, count in [({"n": 3, "only_matches": True}, 3), ({"n": None, "max_looks": 20}, 5)]:
        ranking = dogs.search("a dog", **options)
        assert len(ranking) == count
        assert "may be more" in ranking.notes[0]


@pytest.mark.parametrize(
    ("instruction", "best"),
    [
        (None, 0),
        ("Prefer photos with a hat", 6),
        ("Avoid watermarks.", 5),
        ("prefer a dog with no watermark", 5),
        ("I like a hat", 6),
    ],
)
def test_an_instruction_orders_the_matches_and_rules_none_out(instruction, best):
    scenes = ["dog watermark"] * 5 + ["dog", "dog hat watermark", "hat"]
    ranking = ranked(SceneModel(scenes), "a dog", instruction=instruction)
    assert ranking[0].position == best
    assert matches(ranking) == list(range(min(ranking.looks, 7)))


def test_ask_gives_words_or_a_yes_or_no(tmp_path):
    reranker = fake_reranker(model=ColourModel())
    assert reranker.ask("What colour is it?", swatch("blue")).answer == "It is blue."
    closed = [reranker.ask(f"Is it {colour}?", swatch("blue")) for colour in COLOURS[1:3]]
    assert [(evidence.answer, evidence.log_odds) for evidence in closed] == [("no", -3), ("yes", 3)]
    for question, media, cause in [(" ", swatch("blue"), "empty"), ("Is it?", tmp_path / "gone.png", "gone.png")]:
        with pytest.raises(InputError, match=cause):
            reranker.ask(question, media)


def test_every_match_among_many_texts_is_found():
    texts = [f"red thing number {number}" for number in range(25)]
    assert len(fake_reranker().rank_texts(swatch("red"), texts, first_stage="order", only_matches=True)) == 25


@unscoped
@given(st.lists(st.sampled_from(["red", "green", "broken"]), min_size=1, max_size=11), st.sampled_from([0.0, None]))
def test_failed_and_unreadable_candidates_do_not_end_the_search(before, margin):
    media = [swatch("red"), *(b"no picture" if one == "broken" else swatch(one) for one in before[1:]), swatch("blue")]
    reranker = fake_reranker(model=ColourModel(fails=["green"]), cache_gigabytes=0)
    ranking = reranker.rerank("blue", media, first_stage="order", margin=margin)
    assert (ranking[0].position, ranking.found) == (len(before), True)
    assert sorted(one.id for one in (*ranking, *ranking.skipped)) == sorted(f"#{n}" for n in range(len(media)))


def test_a_lone_first_look_that_fails_is_followed_by_others():
    reranker = fake_reranker(model=ColourModel(fails=["green"]))
    assert reranker.rerank("blue", [swatch("green"), swatch("blue")], first_stage="order", margin=0).found


def test_a_writer_that_fails_on_the_key_phrases_leaves_the_verdict():
    class Dumb(SceneModel):
        async def ask(self, requests, view=None):
            if isinstance(requests[0], Write):
                raise CallError("It broke.")
            return await super().ask(requests, view)

    ranking = ranked(Dumb(["cat"] * 7 + ["dog"]), "a small brown dog")
    assert (ranking[0].position, "It broke." in ranking.notes[0]) == (7, True)


@pytest.mark.parametrize(
    ("instruction", "things"),
    [
        ("Avoid black and white photos", ["black and white photos"]),
        ("avoid cats and , dogs", ["cats", "dogs"]),
        ("Prefer a bridge over water", ["a bridge over water"]),
        ("prefer cats over dogs", ["cats"]),
        ("Prefer clean product shots with no watermark", ["clean product shots", "watermark"]),
    ],
)
def test_what_an_instruction_names(instruction, things):
    assert [preference.any_of[0] for preference in preferences_in(instruction)] == things
