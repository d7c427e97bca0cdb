"""Look at labelled queries' candidates once, and fit weights for each kind of first stage from those looks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from askrank.evaluation.cases import Case
from askrank.evaluation.fitting import Sample, Validation, cross_validate, fit, leader_of
from askrank.evaluation.trial import Progress, rank_all
from askrank.graph.reranker import Reranker
from askrank.prompts.loader import Prompts
from askrank.scoring.first_stage import order_score
from askrank.storage.weights import own_file, save_weights
from askrank.values.errors import InputError, ModelError
from askrank.values.ranking import Ranking
from askrank.values.weights import FitKey, FusionParams

_FEWEST_QUERIES = 20
_WIDEST_MARGIN = 4.0
_MOST_LOOKS = 10


@dataclass(frozen=True)
class Calibration:
    setup: FitKey
    weights: FusionParams
    samples: list[Sample]
    validation: Validation
    others: dict[FitKey, FusionParams]
    """For the same model behind another system's scores, or behind a plain order."""


async def calibrate(
    cases: Sequence[Case], reranker: Reranker, looks: float, progress: Progress | None = None
) -> list[Calibration]:
    """One fit for the queries that lead to pictures, and one for those that lead to videos."""
    settings, cautious = reranker.settings, reranker.recipe.cautious
    own = cases[0].first_stage == "encoder"
    if cautious.max_looks >= settings.k or not own:
        start = replace(cautious, max_looks=settings.max_looks or cautious.max_looks)
    else:
        start = replace(cautious, max_looks=settings.max_looks or _MOST_LOOKS, margin=settings.margin or _WIDEST_MARGIN)
    start = replace(start, logits=own)
    wide: dict[str, Any] = {"max_looks": start.max_looks, "margin": start.margin or 1e9}
    wide |= {"fusion": "fitted", "only_matches": False}
    # A signal that has no weight now would not be measured.
    wide |= {"explain": 1, "weights": dict.fromkeys(cautious.fusion, 1.0)}
    rankings = await rank_all(cases, reranker, wide, progress)
    emptied = [replace(c, items=[item for item in c.items if item.id not in c.labelled.relevant]) for c in cases]
    negatives = await rank_all(emptied, reranker, wide | {"max_looks": 1}, progress)
    _refuse_failures([*rankings, *negatives])

    by_setup: dict[FitKey, list[Sample]] = {}
    for case, ranking, negative in zip(cases, rankings, negatives, strict=True):
        results = sorted(ranking, key=lambda result: result.first_rank)[: settings.k]
        sample = Sample(
            min(case.labelled.relevant),
            [result.signals["first_stage"] for result in results],
            [result.id in case.labelled.relevant for result in results],
            [result.signals for result in results[: max(ranking.looks, 1)]],
            negative[0].signals if negative else None,
        )
        [plan] = [step.output["plan"] for step in ranking.steps if step.node == "shortlist"]
        by_setup.setdefault(FitKey(**plan["fit_key"]), []).append(sample)

    free = settings.model_copy(update={"max_looks": None, "margin": None, "fusion": "fitted"})
    calibrations = []
    for setup, samples in by_setup.items():
        if len(samples) >= _FEWEST_QUERIES:
            unfitted = replace(cautious, max_looks=start.max_looks if start.margin is None else cautious.max_looks)
            ordered = [replace(s, scores=[order_score(rank) for rank in range(len(s.scores))]) for s in samples]
            others = {
                replace(setup, first_stage="scores"): fit(samples, unfitted, free, looks),
                replace(setup, first_stage="order"): fit(ordered, replace(unfitted, logits=True), free, looks),
            }
            others = {other: replace(weights, encoder_verdict={}) for other, weights in others.items()}
            validation = cross_validate(samples, start, free, looks)
            calibrations.append(Calibration(setup, fit(samples, start, free, looks), samples, validation, others))
    if not calibrations:
        raise InputError(f"Fitting needs at least {_FEWEST_QUERIES} labelled queries of photos, or as many of videos.")
    return calibrations


def _refuse_failures(rankings: Sequence[Ranking]) -> None:
    """Raise ModelError if a model call failed. Weights that were fitted to the gaps would be wrong."""
    errors = [call.error for ranking in rankings for step in ranking.steps for call in step.calls if call.error]
    failed = [failure.reason for ranking in rankings for failure in ranking.failed] or errors
    if failed:
        raise ModelError(
            f"Nothing was fitted or saved, since {len(failed)} of the model's calls failed. {failed[0]} "
            "The other replies are cached, so the same command will go on from here."
        )


def keep(calibration: Calibration, reranker: Reranker, path: Path | None = None) -> tuple[Path | None, str]:
    """Save to `path`, or else as the user's defaults, which hold for every folder. Returns where, and a word on it."""
    settings, samples = reranker.settings, calibration.samples
    if not path:
        now = reranker.context.fusion_store.find(calibration.setup, settings)
        if settings.without or settings.adapter or reranker.prompts.texts != Prompts().texts:
            return None, "Not saved: weights for an ablation, an adapter or your own prompts need a file. Give --out."
        if (contested := sum(sample.contested for sample in samples)) < _FEWEST_QUERIES:
            return None, f"Not saved: only {contested} queries were close calls, and {_FEWEST_QUERIES} are needed."
        if sum(calibration.validation.hits) < sum(s.right[leader_of(s, now, settings)] for s in samples):
            return None, "Not saved: the weights that are in use rank these queries better."
    save_weights(saved := path or own_file(), calibration.others | {calibration.setup: calibration.weights})
    use = f"Use them with --weights {path}" if path else "They are your defaults now; remove the file to go back"
    return saved, f"Saved to {saved}. {use}."
