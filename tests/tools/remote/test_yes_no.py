import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from askrank.tools.remote.yes_no import yes_no_log_odds


def place(**shares):
    return [(token.replace("_", " "), math.log(share)) for token, share in shares.items()]


def test_spellings_are_summed():
    top = place(Yes=0.4, _yes=0.1, ĠYES=0.1, _No=0.2, Nothing=0.1, yesterday=0.05)
    assert yes_no_log_odds("Yes", [top]) == pytest.approx(math.log(3))


def test_a_missing_side_is_as_likely_as_the_last_token_listed():
    assert yes_no_log_odds("No", [place(No=0.9, The=0.09, A=0.009)]) == pytest.approx(-math.log(100))


def test_markup_before_the_answer_is_skipped():
    first = [("**", -0.01), ("Yes", -5.0), ("No", -9.0)]
    assert yes_no_log_odds("**No", [first, place(No=0.8, Yes=0.2)]) == pytest.approx(-math.log(4))


def test_a_faint_yes_behind_another_word_is_no_answer():
    assert yes_no_log_odds("Okay", [place(Okay=0.999, Yes=1e-6, No=1e-9)]) is None


def test_a_server_that_lists_only_the_chosen_token():
    assert yes_no_log_odds("No", [place(No=0.9)]) == -2


@pytest.mark.parametrize(
    ("text", "value"), [("Yes.", 2), (" **no**, it is", -2), ("Nobody", None), ("I say yes", None), ("", None)]
)
def test_without_probabilities_the_first_word_counts(text, value):
    assert yes_no_log_odds(text, []) == value


@given(st.floats(-4, 0), st.floats(-9999, 0))
def test_it_is_finite_and_swapping_the_sides_flips_the_sign(one, other):
    value = yes_no_log_odds("", [[("yes", one), ("no", other)]])
    assert math.isfinite(value)
    assert yes_no_log_odds("", [[("no", one), ("yes", other)]]) == pytest.approx(-value)
