import pytest

from askrank.recipes.mmi.terms import shared_terms, terms_of


def test_terms_are_entities_actions_and_relations_each_once():
    assert terms_of(["The video shows a dog running under a table.", "Dogs run"]) == [
        "dog",
        "running",
        "under",
        "table",
    ]


@pytest.mark.parametrize("pair", [("runs", "running"), ("dance", "dancing"), ("glass", "glasses"), ("mix", "mixed")])
def test_a_term_is_shared_in_both_its_forms(pair):
    assert shared_terms([f"a man {pair[0]}"], [f"a woman is {pair[1]}"]) == list(pair)


def test_words_that_merely_start_alike_are_not_shared():
    assert shared_terms(["red ring 100"], ["r re 10"]) == []


def test_an_echo_of_the_question_is_no_term():
    assert terms_of(["The main subject takes a nap.", "It takes place on a sofa."]) == ["takes", "nap", "sofa"]
