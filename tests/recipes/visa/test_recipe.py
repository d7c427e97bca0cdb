from pathlib import Path

import pytest

from askrank import Library, Reranker
from askrank.tools.protocols import Reply, Write
from tests.fakes import COLOURS, ColourModel, WordScorer, fake_reranker, swatches


@pytest.fixture
def files(tmp_path):
    return swatches(tmp_path / "media")


def scored(ranking):
    return [call.prompt for step in ranking.steps for call in step.calls if call.kind == "score"]


def test_all_k_are_looked_at_and_min_max_sums_two_signals(files):
    ranking = fake_reranker(recipe="visa", fusion="minmax").rerank("green", files, first_stage="order")
    assert (ranking.looks, Path(ranking[0].id).stem) == (len(files), "green")
    assert ranking[0].parts["text"] == ranking[1].parts["first_stage"] == 1


def test_uncertain_answers_are_kept_as_evidence_and_hidden_from_the_scorer(files):
    class Unsure(ColourModel):
        def reply(self, request, colour):
            if isinstance(request, Write) and "What colour" in request.prompt and colour:
                return Reply("UNCERTAIN." if colour == "red" else "The man looks uncertain.")
            return super().reply(request, colour)

    ranking = fake_reranker(recipe="visa", model=Unsure(), questions=1).rerank("red", files[:2])
    assert [result.evidence[1].uncertain for result in ranking] == [True, False]
    assert scored(ranking) == ["red\n\nIt is red.", "red\n\nThe man looks uncertain. It is green."]


@pytest.mark.parametrize(("without", "sentences"), [([], 3), (["description"], 2), (["answers"], 1)])
def test_ablations(files, without, sentences):
    ranking = fake_reranker(recipe="visa", without=without).rerank("red", files[:2])
    assert scored(ranking)[0].count("It is red.") == sentences


def test_each_role_can_have_its_own_model_and_descriptions_are_made_once(files):
    describer, writer, answerer = ColourModel(), ColourModel(), ColourModel()
    reranker = fake_reranker(recipe="visa", model=answerer, writer=writer, describer=describer, scorer=WordScorer())
    library = Library(Path(files[0]).parent, reranker)
    library.scan(describe=True)
    assert sorted(colour for _, colour in describer.asked) == sorted(COLOURS)
    library.search("a red thing")
    assert len(describer.asked) == len(COLOURS)
    assert {colour for _, colour in writer.asked} == {None}
    assert {colour for _, colour in answerer.asked} == set(COLOURS)


def test_the_paper_preset_names_the_papers_models_and_loads_none():
    settings = Reranker(preset="paper", k=10).settings
    assert (settings.recipe, settings.fusion, settings.k, settings.fps) == ("visa", "minmax", 10, 3)
    assert settings.model == "hf:Qwen/Qwen2-VL-7B-Instruct"


def test_min_max_in_a_library_scales_over_the_top_k_however_many_are_asked_for(tmp_path):
    swatches(tmp_path)
    library = Library(tmp_path, fake_reranker(recipe="visa", fusion="minmax", k=3))
    few, every = library.search("orange", 3), library.search("orange", 100)
    assert [result.id for result in few] == [result.id for result in every[:3]]
    assert [result.score for result in few] == pytest.approx([result.score for result in every[:3]])
