"""Evaluation runs and fits, as words, tables and JSON values. Each run is compared with the one before it."""

from dataclasses import asdict
from itertools import pairwise
from statistics import fmean
from typing import Any

from askrank.evaluation.calibration import Calibration
from askrank.evaluation.metrics import Paired, paired
from askrank.evaluation.trial import EvalRun


def as_table(runs: dict[str, EvalRun]) -> list[list[str]]:
    """A header, then each run's metrics."""
    rows = [["", "R@1", "R@5", "R@10", "Median rank", "Mean rank", "nDCG@10"]]
    for name, run in runs.items():
        metrics = run.metrics
        recalls = [f"{100 * recall:.1f}" for recall in (metrics.recall_1, metrics.recall_5, metrics.recall_10)]
        rows.append([name, *recalls, f"{metrics.median_rank:g}", f"{metrics.mean_rank:.2f}", f"{metrics.ndcg_10:.3f}"])
    return rows


def as_lines(runs: dict[str, EvalRun]) -> list[str]:
    """What each run won, lost and cost."""
    cases = runs["reranked"].cases
    lines = [f"{len(cases.cases)} queries, {cases.size} candidates."]
    for (earlier, before), (name, run) in pairwise(runs.items()):
        cost = _cost(run)
        lines += ["", f"{name}, against {earlier}: {run.against(before).describe()}"]
        lines.append(f"{cost['looks']:.2f} candidates looked at and {cost['seconds']:.2f} s a query.")
        lines += [f"{cost['failed']} looks failed."] if cost["failed"] else []
        if before.rankings:
            lines += [f"  rank {was} -> {now}: {query}" for query, was, now in run.changed(before)]
    return lines


def as_dict(runs: dict[str, EvalRun]) -> dict[str, Any]:
    """What `askrank eval --json` prints."""
    first, reranked = runs["first stage"], runs["reranked"]
    found = {"queries": len(first.orders), "candidates": first.cases.size, "first_stage": asdict(first.metrics)}
    found |= {"missing": first.cases.missing, "skipped": [asdict(file) for file in first.cases.skipped]}
    for key, (before, run) in zip(("reranked", "against"), pairwise(runs.values()), strict=False):
        changed = [{"query": query, "before": was, "after": now} for query, was, now in run.changed(before)]
        found[key] = asdict(run.metrics) | asdict(run.against(before)) | _cost(run) | {"changed": changed}
    return found | {"models": {role: name for ranking in reranked.rankings for role, name in ranking.models.items()}}


def fit_as_dict(calibration: Calibration) -> dict[str, Any]:
    """What `askrank fit --json` prints."""
    validation, before = calibration.validation, [sample.relevant[0] for sample in calibration.samples]
    return {
        **asdict(calibration.setup),
        **asdict(calibration.weights),
        "queries": len(before),
        "first_stage_recall_1": fmean(before),
        "cross_validated_recall_1": fmean(validation.hits),
        **asdict(paired(before, validation.hits)),
        "looks": fmean(validation.looks),
        "right_leaders_matched": fmean(validation.right_leaders_matched or [0]),
        "absent_leaders_refused": fmean(validation.absent_leaders_refused or [0]),
    }


def fit_as_lines(calibration: Calibration) -> list[str]:
    """What `askrank fit` prints."""
    fit = fit_as_dict(calibration)
    test = Paired(fit["won"], fit["lost"], fit["p"])
    within = "" if fit["margin"] is None else f", within {fit['margin']:g} logits of the leader"
    return [
        f"{fit['recipe']} with {fit['model']}, on {fit['queries']} {fit['media']} queries ({fit['query']})",
        f"R@1: {100 * fit['first_stage_recall_1']:.1f} by the first stage, "
        f"{100 * fit['cross_validated_recall_1']:.1f} cross-validated; {test.describe()}",
        "Weights: " + ", ".join(f"{name} {weight:g}" for name, weight in fit["fusion"].items()),
        f"Contenders: {fit['looks']:.2f} a query{within}",
        f"Verdict: a match for {fit['right_leaders_matched']:.0%} of right leaders, and no match for "
        f"{fit['absent_leaders_refused']:.0%} of leaders once the right answers are taken away",
    ]


def _cost(run: EvalRun) -> dict[str, float]:
    return {
        "looks": fmean(ranking.looks for ranking in run.rankings),
        "seconds": run.seconds / len(run.rankings),
        "failed": sum(len(ranking.failed) for ranking in run.rankings),
    }
