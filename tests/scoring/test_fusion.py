import pytest
from hypothesis import given
from hypothesis import strategies as st

from askrank import Candidate
from askrank.scoring.fusion import centred, min_max, z_scores
from askrank.scoring.verdict import is_match, likeness
from askrank.values.weights import FusionParams
from tests.fakes import fake_reranker, swatches

WEIGHTS = FusionParams(verdict={"whole": 1, "bias": 0.1}, encoder_verdict={"whole": 1, "likeness": 1, "bias": -10})


def test_the_encoder_settles_a_doubt_but_does_not_overrule_a_sure_model():
    assert is_match({"whole": 0, "weakest": 0}, WEIGHTS)
    assert is_match({"whole": 0, "weakest": 0, "likeness": 12}, WEIGHTS)
    assert not is_match({"whole": 0, "weakest": 0, "likeness": 2}, WEIGHTS)
    assert is_match({"whole": 3, "weakest": 3, "likeness": 2}, WEIGHTS)
    assert not is_match({"whole": -3, "weakest": -3, "likeness": 20}, WEIGHTS)


def test_a_missing_signal_counts_as_the_others_mean():
    assert centred([{"a": 1}, {}, {"a": 3}], "a") == [-1, 0, 1]
    assert min_max([1, None, 3]) == [0, 0.5, 1]


@pytest.mark.parametrize("below", [[], [7.0], [5.0, -100.0], [-1e300]])
def test_min_max_scales_both_scores_over_the_top_k(tmp_path, below):
    files = swatches(tmp_path)
    candidates = [Candidate(file, score) for file, score in zip(files, [10.0, 9.0, 8.0, *below], strict=False)]
    ranking = fake_reranker(recipe="visa", fusion="minmax", k=3).rerank("blue", candidates)
    parts = {result.id: (result.parts["first_stage"], result.parts["text"]) for result in ranking[:3]}
    assert [parts[file] for file in files[:3]] == [(1, 0), (pytest.approx(0.5), 0), (0, 1)]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.integers(1, 20))
def test_standard_scores_keep_the_order_on_any_scale(values, among):
    scores = z_scores(sorted(values, reverse=True), among)
    assert scores == sorted(scores, reverse=True)
    assert all(abs(score) <= 1e6 for score in scores)


@given(st.floats(-20, 20), st.integers(1, 200))
def test_a_short_query_needs_less_of_a_photo_and_more_of_a_clip(logit, words):
    photo, clip = likeness(logit, words, "picture"), likeness(logit, words, "video")
    assert photo == logit == clip if words >= 5 else photo > logit > clip
