import pytest
from hypothesis import given
from hypothesis import strategies as st

from askrank import Candidate
from askrank.scoring.fusion import centred, min_max, z_scores
from tests.fakes import fake_reranker, swatches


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
