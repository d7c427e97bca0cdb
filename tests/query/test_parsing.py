import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from askrank.query.names import possible_names, without_names
from askrank.query.parsing import parse, words
from askrank.query.phrases import own_phrases, parts_of
from askrank.recipes.visa.write_open_questions import valid_questions
from askrank.scoring.answers import closed_answer, is_uncertain
from askrank.values.errors import InputError


@pytest.mark.parametrize(
    "query",
    [
        "a red car .",
        "A RED CAR",
        "find me photos of a red car",
        "Can you please show me a picture of a red car?",
        "show pictures with a red car, please",
        "I'm looking for a video where a red car",
        "Which photo shows a red car?",
        "Do you have any images of a red car?",
        "search for a red car",
    ],
)
def test_a_request_reads_like_the_description_inside_it(query):
    assert (parse(query).subject, parse(query).is_question) == ("a red car", False)


@pytest.mark.parametrize(
    "caption", ["show dogs in a ring", "search and rescue team", "how to fold a shirt", "find", "What a sunset"]
)
def test_captions_that_start_like_requests_stay_whole(caption):
    assert (parse(caption).subject, parse(caption).is_question) == (caption, False)


@pytest.mark.parametrize(
    "query", ["Which slide shows 3.5%?", "which slide shows 3.5%", "show me which slide shows 3.5%"]
)
def test_a_question(query):
    assert (parse(query).subject, parse(query).is_question) == ("Which slide shows 3.5%?", True)


@given(st.text())
def test_any_query_is_read_or_refused(query):
    try:
        assert parse(query).subject.strip()
    except InputError as error:
        assert "empty" in str(error)


def test_phrases_with_foreign_words_and_repeats_are_discarded():
    reply = "Key phrases: a brown dog, the dog, a ball, Catching A Frisbee."
    assert own_phrases(reply, "a brown dog catching a frisbee in the park") == ["a brown dog", "Catching A Frisbee"]


@given(st.text(), st.text())
def test_any_reply_parses(reply, query):
    assert all(set(words(phrase)) <= set(words(query)) for phrase in own_phrases(reply, query))
    assert all(question.endswith("?") for question in valid_questions(reply, query))
    assert is_uncertain(reply) in (True, False)


@given(st.lists(st.sampled_from(["dog", "runs.", "far"]), min_size=1, max_size=400))
def test_the_parts_of_a_long_query_hold_all_of_it(tokens):
    parts = parts_of(" ".join(tokens))
    assert " ".join(parts).split() == tokens
    assert all(parts)
    assert len(parts) <= 6


def test_questions_keep_the_papers_rules_in_json_too_even_if_it_is_cut():
    asked = ["How many dogs are there?", "Is a brown dog catching frisbees?", "What is the dog doing?", "Where is"]
    reply = json.dumps({"questions": asked})[:-3]
    assert valid_questions(reply, "a brown dog catching frisbees") == ["What is the dog doing?"]
    assert valid_questions(reply, "two dogs")[0] == "How many dogs are there?"


@pytest.mark.parametrize(
    ("answer", "uncertain"), [("Uncertain", True), (" **uncertain.** ", True), ("The man looks uncertain", False)]
)
def test_uncertain_is_a_whole_answer(answer, uncertain):
    assert is_uncertain(answer) is uncertain


def test_closed_answers():
    assert [closed_answer(x) for x in (0.9, 0.8, -0.8, -0.9)] == ["yes", "Uncertain", "Uncertain", "no"]


def test_names_become_someone():
    assert without_names("Priya Patel holding a dog", ("Priya",)) == "someone holding a dog"
    assert without_names("me and tom", ("tom",)) == ""
    assert without_names("a tomato", ("tom",)) == "a tomato"


@pytest.mark.parametrize(
    "query",
    [
        "a dog that is not running",
        "dog NOT running",
        "A Dog That Is Not Running",
        "dog that isn't running",
        "dog that isnt running",
        "nobody running",
        "never barely very happy",
        "dog without water",
    ],
)
def test_an_everyday_word_is_never_a_name(query):
    assert possible_names(query) == []


def test_a_name_may_be_typed_in_lower_case_or_be_a_word_with_a_capital():
    assert possible_names("sarah's dog with Mark and priya") == ["sarah", "Mark", "priya"]


def test_a_word_that_names_nothing_is_no_key_phrase():
    assert own_phrases("a dog, was, in, I think, the snow", "a dog was in the snow, I think") == ["a dog", "the snow"]
