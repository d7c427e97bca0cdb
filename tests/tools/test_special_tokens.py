import pytest
from hypothesis import given
from hypothesis import strategies as st

from askrank.tools.special_tokens import escape_special_tokens

TOKENS = [
    "<image>",
    "<|im_start|>",
    "<end_of_utterance>",
    "[img-0]",
    "[img]",
    "<__media__>",
    "</s>",
    "[/INST]",
    "[SEP]",
]


@given(st.lists(st.sampled_from([*TOKENS, "<", ">", "[", "]", " ", "a"])).map("".join))
def test_no_token_survives_and_only_spaces_are_added(text):
    plain = escape_special_tokens(text)
    assert not any(token in plain for token in TOKENS)
    assert plain.replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize("text", ['{"questions": ["a", "b"]}', "1 < 2 > 0", "[1] $name {x}", "I <3 dogs"])
def test_other_brackets_are_left_alone(text):
    assert escape_special_tokens(text) == text
