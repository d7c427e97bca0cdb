"""Key phrases that have no weight are asked only of the results that are to be explained."""

from pathlib import Path

import pytest

from askrank.tools.protocols import Check, Likelihood, Reply, Write
from askrank.values.errors import CallError
from tests.fakes import ColourModel, fake_reranker, swatches

QUERY, PHRASES = "a blue square on a wall", "a blue square, a wall"


@pytest.fixture
def files(tmp_path):
    return swatches(tmp_path)


def ranked(model, files, query=QUERY, **options):
    return fake_reranker(model=model, cache_gigabytes=0).rerank(query, files, first_stage="order", **options)


def asked_about_a_phrase(model):
    return {colour for request, colour in model.asked if request.prompt.endswith("show a wall?")}


def test_with_no_evidence_wanted_none_is_written(files):
    model = ColourModel(phrases=PHRASES)
    assert Path(ranked(model, files, explain=0)[0].id).stem == "blue"
    assert not [request for request, _ in model.asked if isinstance(request, Write)]


def test_a_result_that_rises_gets_the_evidence_that_it_would_have_had(files):
    model = ColourModel(phrases=PHRASES)
    brief, full = ranked(model, files), ranked(ColourModel(phrases=PHRASES), files, explain=5)
    assert asked_about_a_phrase(model) == {"red", "blue"}
    assert [evidence.phrase for evidence in brief[0].evidence] == [None, "a blue square", "a wall"]
    assert (brief[0].evidence, brief[0].signals, brief[0].match) == (full[0].evidence, full[0].signals, full[0].match)
    assert [(result.id, result.score) for result in brief] == [(result.id, result.score) for result in full]


@pytest.mark.parametrize("options", [{"weights": {"phrases": 0.5}}, {"only_matches": True, "limit": 1}])
def test_where_they_decide_every_contender_is_asked(files, options):
    model = ColourModel(phrases=PHRASES)
    ranked(model, files, **options)
    assert len(asked_about_a_phrase(model)) == 5


def test_a_failure_to_explain_leaves_the_result_and_says_so(files):
    class Tiring(ColourModel):
        def reply(self, request, colour):
            if colour == "blue" and request.prompt.endswith("show a wall?"):
                raise CallError("It broke.")
            return super().reply(request, colour)

    ranking = ranked(Tiring(phrases=PHRASES), files)
    assert (Path(ranking[0].id).stem, ranking[0].match) == ("blue", True)
    assert "It broke." in ranking.notes[0]


def test_no_word_of_another_language_is_taken_for_a_name(files):
    class Namer(ColourModel):
        def reply(self, request, colour):
            if isinstance(request, Likelihood) and not colour:
                return Reply(value=0.0 if request.text.endswith("name is Katze") else -9.0)
            return super().reply(request, colour)

    model = Namer(language="German")
    ranked(model, files, "eine Katze")
    assert {request.prompt[-16:] for request, _ in model.asked if isinstance(request, Check)} == {"show eine Katze?"}
