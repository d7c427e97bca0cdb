import json
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest

from askrank import Library, Settings
from askrank.evaluation.calibration import calibrate, keep
from askrank.evaluation.cases import Selection, prepare
from askrank.evaluation.fitting import Sample, Targets, fit, fit_folds, validate
from askrank.evaluation.trial import first_stage, run_trial
from askrank.storage.weights import SHIPPED, read_weights
from askrank.values.errors import InputError, ModelError, StoreError
from askrank.values.weights import FitKey, FusionParams
from tests.fakes import COLOURS, ColourEncoder, ColourModel, WordScorer, fake_reranker, swatches

START = FusionParams({"first_stage": 1, "good": 1, "noise": 1}, {"good": 1, "bias": 0}, 4.0, 8, logits=True)


@pytest.fixture(scope="module")
def samples():
    """The right answer is drawn from a softmax of 0.5 * first stage + 1.0 * good."""
    rng, made = np.random.default_rng(0), []
    for number in range(600):
        scores, good = np.sort(rng.normal(0, 2, 8))[::-1], rng.normal(0, 2, 8)
        right = np.argmax(0.5 * scores + good + rng.gumbel(size=8))
        signals = [{"good": value, "noise": rng.normal()} for value in good]
        absent = {"good": rng.normal(-3, 1)}
        made.append(Sample(str(number), scores.tolist(), [i == right for i in range(8)], signals, absent))
    return made


def test_the_true_weights_are_found_and_noise_gets_none(samples):
    assert fit(samples, START, Settings(), Targets(3)).fusion == pytest.approx(
        {"first_stage": 0.5, "good": 1, "noise": 0}, abs=0.12
    )


def test_held_out_queries_gain_within_the_budget(samples):
    validation = validate(samples, fit_folds(samples, START, Settings(), Targets(3)), Settings())
    assert fmean(validation.hits) > fmean(sample.relevant[0] for sample in samples) + 0.1
    assert fmean(validation.looks) < 3.2
    assert fmean(validation.right_leaders_matched) > 0.9
    assert fmean(validation.absent_leaders_refused) > 0.9


@pytest.fixture
def labelled(tmp_path):
    swatches(tmp_path / "media")
    lines = [{"query": f"{colour} {word}", "relevant": [f"{colour}.png"]} for colour in COLOURS for word in "abcd"]
    (tmp_path / "queries.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return tmp_path / "queries.jsonl", tmp_path / "media"


async def test_a_fit_becomes_the_default_only_if_it_is_sound(labelled):
    library = Library(labelled[1], fake_reranker())
    cases = await prepare(labelled[0], library, Selection())
    [calibration] = await calibrate(cases.cases, library.reranker, 3)
    easy = replace(calibration, samples=[replace(s, relevant=s.relevant[:1]) for s in calibration.samples])
    worse = replace(calibration, validation=replace(calibration.validation, hits=[False] * 28))
    assert keep(easy, library.reranker)[0] is keep(worse, library.reranker)[0] is None
    assert keep(calibration, fake_reranker(without=["likelihood"]))[0] is None
    saved = read_weights(keep(calibration, library.reranker)[0])
    assert {setup.first_stage for setup in saved} == {"fake:encoder", "scores", "order"}
    ranking = await Library(labelled[1], fake_reranker()).asearch("red")
    assert ranking.steps[2].output["plan"]["params"]["margin"] == calibration.weights.margin is not None


async def test_nothing_is_fitted_from_looks_that_failed(labelled):
    class Flaky(ColourModel):
        async def ask(self, requests, view=None):
            broken = ColourModel(fails=["orange"] if any("white a" in r.prompt for r in requests) else [])
            return await broken.ask(requests, view)

    library = Library(labelled[1], fake_reranker(model=Flaky(), margin=100, cache_gigabytes=0))
    cases = await prepare(labelled[0], library, Selection())
    with pytest.raises(ModelError, match=r"Nothing was fitted.*The model broke on orange"):
        await calibrate(cases.cases, library.reranker, 3)


@pytest.mark.parametrize("recipe", ["verify", "visa"])
async def test_from_kept_replies_a_refit_and_other_fusions_call_no_model(labelled, recipe, monkeypatch):
    async def measure(**settings):
        library = Library(labelled[1], fake_reranker(recipe=recipe, **settings))
        cases = await prepare(labelled[0], library, Selection())
        await run_trial(cases, library.reranker)
        return await calibrate(cases.cases, library.reranker, 3)

    [first] = await measure(fusion="minmax")
    calls = {ColourModel: ["ask"], ColourEncoder: ["embed_texts", "embed_pictures", "scale"], WordScorer: ["score"]}
    for model, methods in calls.items():
        for method in methods:
            monkeypatch.setattr(model, method, lambda *_, method=method: pytest.fail(f"{method} was called."))
    for settings in ({}, {"weights": {"first_stage": 0.1}}):
        [again] = await measure(**settings)
        assert again.weights == first.weights


@pytest.mark.parametrize("direction", ["text-to-media", "media-to-text"])
async def test_another_systems_scores_are_reranked(labelled, tmp_path, direction):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "scores.npy", rng.normal(size=(28, 7)))
    library = Library(labelled[1], fake_reranker(max_looks=20, weights={"whole": 10}))
    cases = await prepare(labelled[0], library, Selection(direction=direction, first_stage=tmp_path / "scores.npy"))
    before, after = first_stage(cases), await run_trial(cases, library.reranker)
    assert before.metrics.recall_1 < 0.5
    assert (after.metrics.recall_1, after.against(before).lost) == (1, 0)
    assert all(sorted(a) == sorted(b) for a, b in zip(before.orders, after.orders, strict=True))


async def test_ties_and_unreadable_files_in_another_systems_scores_win_and_lose_nothing(labelled, tmp_path):
    np.save(tmp_path / "scores.npy", np.zeros((28, 7)))
    (labelled[1] / "red.png").write_bytes(b"broken")
    library = Library(labelled[1], fake_reranker(weights={"whole": 0, "likelihood": 0}))
    cases = await prepare(labelled[0], library, Selection(first_stage=tmp_path / "scores.npy"))
    assert ([file.id for file in cases.skipped], len(cases.cases)) == (["red.png"], 24)
    assert (await run_trial(cases, library.reranker)).orders == first_stage(cases).orders


def test_weights_for_another_model_are_not_passed_over_in_silence(labelled):
    with pytest.raises(InputError, match="no weights for verify with fake:colours"):
        fake_reranker(weights=SHIPPED).rerank("red", [labelled[1] / "red.png"])


def test_version_1_weights_serve_every_length_of_query_as_they_did(tmp_path):
    one = {"recipe": "verify", "model": "m", "first_stage": "e", "media": "picture", "ranks": "media"}
    numbers = {"fusion": {"first_stage": 1.0}, "verdict": {"whole": 1.0}, "margin": 2.0, "max_looks": 5, "logits": True}
    numbers["encoder_verdict"] = {"likeness": 0.5, "bias": -4.0}
    (tmp_path / "w.json").write_text(json.dumps({"version": 1, "fits": [one | numbers]}))
    assert read_weights(tmp_path / "w.json") == {
        FitKey(**one, query="sentence"): FusionParams(**numbers),
        FitKey(**one, query="long"): FusionParams(**numbers),
        FitKey(**one, query="short"): FusionParams(**numbers | {"encoder_verdict": {"likeness": 0.5, "bias": -2.5}}),
    }


@pytest.mark.parametrize(("text", "error"), [('{"version": 99}', StoreError), ("[]", InputError), ("{", InputError)])
def test_other_files_are_refused(tmp_path, text, error):
    (tmp_path / "w.json").write_text(text)
    with pytest.raises(error):
        read_weights(tmp_path / "w.json")


@pytest.mark.parametrize("encoder", [Settings().encoder, "hf:google/siglip-base-patch16-224"])
def test_the_default_model_has_shipped_weights_for_both_encoders(encoder):
    for media, types in {
        "picture": ["short", "sentence", "long", "object", "conditions"],
        "video": ["short", "sentence"],
    }.items():
        for query in types:
            assert read_weights(SHIPPED)[FitKey("verify", Settings().model, encoder, media, query=query)].margin
