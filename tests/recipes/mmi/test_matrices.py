import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askrank.recipes.mmi.matrices import spatial_matrix, spatial_score, temporal_matrix, temporal_score
from askrank.tools.windows import l2_normalize
from askrank.values.ranking import Region

balances = st.floats(0, 1)


def around(x, y, half=0.05):
    return (x - half, y - half, x + half, y + half)


def rows(*values):
    return np.array(values, np.float32)


def test_h_matches_a_worked_example():
    # With d = 4 the angles are pos and pos / 100, so frames n apart have PE = (cos n + cos(n / 100)) / 2.
    one, two = ((math.cos(n) + math.cos(n / 100)) / 2 for n in (1, 2))
    frames = rows([2, 0, 0, 0], [3, 4, 0, 0], [0, 1, 0, 0])  # SD: 0.6, 0 and 0.8
    a, b, c = 0.25 * one + 0.75 * 0.6, 0.25 * two, 0.25 * one + 0.75 * 0.8
    assert temporal_matrix(frames, 0.25) == pytest.approx(np.array([[1, a, b], [a, 1, c], [b, c, 1]]))


def test_g_matches_a_worked_example():
    # P is 0.3, 0.4 and 0.5, so P' is 0.4, 0.2 and 0. S is 0.6, -0.6 and 0.28, so S' is 0.75, 0 and 0.55.
    boxes = [around(0.2, 0.2), around(0.5, 0.2, half=0.2), around(0.2, 0.6)]
    a, b, c = 0.25 * 0.4 + 0.75 * 0.75, 0.25 * 0.2, 0.75 * 0.55
    found = spatial_matrix(boxes, rows([2, 0], [3, 4], [-3, 4]), 0.25)
    assert found == pytest.approx(np.array([[1, a, b], [a, 1, c], [b, c, 1]]))


def test_one_frame_keeps_the_encoders_score():
    frame, query = rows([0.6, 0.8, 0]), rows(10, 0, 0)
    assert temporal_matrix(frame, 0.3) == pytest.approx(np.ones((1, 1)))
    assert [temporal_score(frame, query, balance) for balance in (0.3, None)] == pytest.approx([6, 6])


def test_no_region_one_region_and_identical_regions():
    assert spatial_matrix([], np.zeros((0, 4), np.float32), 0.5).shape == (0, 0)
    for count in (1, 3):
        found = spatial_matrix([around(0.3, 0.7)] * count, rows(*[[0.1, 0.7, 0.3]] * count), 0.3)
        assert found == pytest.approx(np.ones((count, count)))


def test_like_regions_in_different_places_differ_by_position_alone():
    found = spatial_matrix([around(0.2, 0.2), around(0.8, 0.8)], rows([1, 2], [1, 2]), 0.3)
    assert found == pytest.approx(np.array([[1, 0.7], [0.7, 1]]))


def test_regions_mix_only_within_their_frame():
    regions = [Region("a", around(0.5, 0.5), 1, 0.0), Region("b", around(0.5, 0.5), 1, 1.0)]
    value, shares = spatial_score(regions, rows([1, 0], [0, 1]), rows(100, 0), 0.5)
    assert (value, *shares) == pytest.approx((100, 1, 0))


@given(st.integers(1, 8), st.integers(0, 99), balances)
def test_both_matrices_are_symmetric_with_ones_on_the_diagonal_and_shares_sum_to_one(count, seed, balance):
    dice = np.random.default_rng(seed)
    features, boxes = l2_normalize(dice.normal(size=(count, 7))), [around(*dice.random(2)) for _ in range(count)]
    for matrix in (temporal_matrix(features, balance), g := spatial_matrix(boxes, features, balance)):
        assert matrix == pytest.approx(matrix.T)
        assert matrix.diagonal() == pytest.approx(1)
    assert g.min() >= 0
    _, shares = spatial_score([Region("a", box, 1) for box in boxes], features, features[0], balance)
    assert sum(shares) == pytest.approx(1, abs=1e-5)
