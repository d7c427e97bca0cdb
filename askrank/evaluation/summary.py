"""Trials, fits and tunings, as words, tables and plain values. Each trial is compared with the one before it."""

from dataclasses import asdict
from itertools import pairwise
from statistics import fmean
from typing import Any

from askrank.evaluation.calibration import Calibration
from askrank.evaluation.metrics import Paired, paired
from askrank.evaluation.trial import EvalRun
from askrank.training.tuning import Tuned


def as_table(trials: dict[str, EvalRun]) -> list[list[str]]:
    rows = [["", "R@1", "R@5", "R@10", "Median rank", "Mean rank", "nDCG@10"]]
    for name, trial in trials.items():
        m = trial.metrics
        recalls = [f"{100 * recall:.1f}" for recall in (m.recall_1, m.recall_5, m.recall_10)]
        rows.append([name, *recalls, f"{m.median_rank:g}", f"{m.mean_rank:.2f}", f"{m.ndcg_10:.3f}"])
    return rows


def as_lines(trials: dict[str, EvalRun]) -> list[str]:
    cases = trials["reranked"].cases
    lines = [f"{len(cases.cases)} queries, {cases.size} candidates."]
    for (earlier, before), (name, trial) in pairwise(trials.items()):
        cost = _cost(trial)
        lines += ["", f"{name}, against {earlier}: {_verdict(trial.against(before))}"]
        lines.append(f"{cost['looks']:.2f} candidates looked at and {cost['seconds']:.2f} s a query.")
        lines += [f"{cost['failed']} looks failed."] if cost["failed"] else []
        if before.rankings:
            lines += [f"  rank {was} -> {now}: {query}" for query, was, now in trial.changed(before)]
    return lines


def as_dict(trials: dict[str, EvalRun]) -> dict[str, Any]:
    first, reranked = trials["first stage"], trials["reranked"]
    found = {"queries": len(first.orders), "candidates": first.cases.size, "first_stage": asdict(first.metrics)}
    found |= {"missing": first.cases.missing, "skipped": [asdict(file) for file in first.cases.skipped]}
    for key, (before, trial) in zip(("reranked", "against"), pairwise(trials.values()), strict=False):
        changed = [{"query": query, "before": was, "after": now} for query, was, now in trial.changed(before)]
        found[key] = asdict(trial.metrics) | asdict(trial.against(before)) | _cost(trial) | {"changed": changed}
    return found | {"models": {role: name for ranking in reranked.rankings for role, name in ranking.models.items()}}


def fit_as_dict(calibration: Calibration) -> dict[str, Any]:
    validation, before = calibration.validation, [sample.right[0] for sample in calibration.samples]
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
    f = fit_as_dict(calibration)
    within = "" if f["margin"] is None else f", within {f['margin']:g} logits of the leader"
    return [
        f"{f['recipe']} with {f['model']}, on {f['queries']} {f['media']} queries",
        f"R@1: {100 * f['first_stage_recall_1']:.1f} by the first stage, "
        f"{100 * f['cross_validated_recall_1']:.1f} cross-validated; {_verdict(Paired(f['won'], f['lost'], f['p']))}",
        "Weights: " + ", ".join(f"{name} {weight:g}" for name, weight in f["fusion"].items()),
        f"Contenders: {f['looks']:.2f} a query{within}",
        f"Verdict: a match for {f['right_leaders_matched']:.0%} of right leaders, and no match for "
        f"{f['absent_leaders_refused']:.0%} of leaders once the right answers are taken away",
    ]


def tuned_as_dict(tuned: Tuned) -> dict[str, Any]:
    losses = tuned.adapter.losses
    part = max(len(losses) // 5, 1)
    return {
        "adapter": str(tuned.folder),
        "recommended": tuned.recommended,
        "steps": len(losses),
        "loss": {"first": fmean(losses[:part]), "last": fmean(losses[-part:])},
        "balances": asdict(tuned.adapter.balances),
        "held_out_queries": len(tuned.after.orders),
        "before": asdict(tuned.before.metrics),
        "after": asdict(tuned.after.metrics),
        "paired": asdict(tuned.after.against(tuned.before)),
    }


def tuned_as_lines(tuned: Tuned) -> list[str]:
    t = tuned_as_dict(tuned)
    return [
        f"In {t['steps']} steps the loss went from {t['loss']['first']:.2f} to {t['loss']['last']:.2f}. "
        f"Lambda is {t['balances']['temporal']} and alpha is {t['balances']['spatial']}.",
        f"R@1 on {t['held_out_queries']} held-out queries: {t['before']['recall_1']:.1%} before, "
        f"{t['after']['recall_1']:.1%} after; {_verdict(Paired(**t['paired']))}",
        f"The adapter wins. Use it with --adapter {tuned.folder}"
        if tuned.recommended
        else f"The adapter does not win, so it is not recommended. It is in {tuned.folder}",
    ]


def _cost(trial: EvalRun) -> dict[str, float]:
    return {
        "looks": fmean(ranking.looks for ranking in trial.rankings),
        "seconds": trial.seconds / len(trial.rankings),
        "failed": sum(len(ranking.failed) for ranking in trial.rankings),
    }


def _verdict(test: Paired) -> str:
    noise = ", within noise" if test.p >= 0.05 else ""
    return f"{test.won} won and {test.lost} lost at rank 1 (p = {test.p:.2g}{noise})."
