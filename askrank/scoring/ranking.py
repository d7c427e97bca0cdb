"""From the state to the ranking: each result's place, score and verdict."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from askrank.scoring.fusion import Parts, fitted_parts, min_max_parts, sigmoid, z_scores
from askrank.scoring.verdict import judged
from askrank.values.candidate import CandidateRef
from askrank.values.ranking import Result
from askrank.values.settings import Settings
from askrank.values.signals import FIRST_STAGE
from askrank.values.state import Look, State

_NO_LOOK = Look()


@dataclass(frozen=True)
class Weighed:
    """The readable candidates, each by its index in the first stage's order."""

    order: list[int]
    parts: dict[int, Parts]
    weights: dict[str, float]


def weigh(candidates: Sequence[CandidateRef], state: State, settings: Settings) -> Weighed:
    """Order the contenders by the weighted sum of their signals. The rest keep their order below them."""
    params = state.plan.params
    readable = [index for index in range(len(candidates)) if not _look(state, index).unreadable]
    contenders = [index for index in readable if index < state.plan.counts.contenders]
    first_stage = [candidates[index].score or 0.0 for index in readable]
    signals = [_look(state, index).signals if len(contenders) > 1 else {} for index in contenders]
    measured = {FIRST_STAGE, *(name for own in signals for name in own)}
    weights = {name: weight for name, weight in params.fusion.items() if name in measured}

    if settings.fusion == "minmax":
        weights = {name: math.copysign(1, weight) for name, weight in weights.items() if weight}
        shortlisted = sum(index < settings.k for index in readable)
        parts = min_max_parts(first_stage, shortlisted, signals, weights)
    else:
        parts = fitted_parts(first_stage if params.logits else z_scores(first_stage, settings.k), signals, weights)
    by_index = dict(zip(readable, parts, strict=True))
    contenders.sort(key=lambda index: -sum(by_index[index].values()))
    return Weighed([*contenders, *readable[len(contenders) :]], by_index, weights)


def results_of(candidates: Sequence[CandidateRef], weighed: Weighed, state: State, settings: Settings) -> list[Result]:
    """A result for each readable candidate, best first."""
    totals = {index: sum(parts.values()) for index, parts in weighed.parts.items()}
    first_ranks = {index: rank for rank, index in enumerate(totals, 1)}
    middle = statistics.fmean(list(totals.values())[: settings.k] or [0.0])
    results = []
    ceiling = 1.0
    for rank, index in enumerate(weighed.order, 1):
        candidate, look = candidates[index], _look(state, index)
        is_min_max = settings.fusion == "minmax"
        score = totals[index] / max(len(weighed.weights), 1) if is_min_max else sigmoid(totals[index] - middle)
        ceiling = max(min(ceiling, score), 0.0)
        signals, match = judged(candidate, look, state)
        result = Result(
            id=candidate.id,
            rank=rank,
            first_rank=first_ranks[index],
            score=ceiling,
            match=match,
            start=candidate.start,
            end=candidate.end,
            evidence=look.evidence,
            failed=look.failed,
            signals=signals,
            parts=weighed.parts[index] if index < state.plan.counts.contenders else {},
            details=look.details,
            source=candidate.source,
            position=candidate.position,
        )
        results.append(result)
    return results


def first_stage_results(candidates: Sequence[CandidateRef], k: int) -> tuple[Result, ...]:
    """The candidates as results, before any has been looked at."""
    scores = z_scores([candidate.score or 0.0 for candidate in candidates], k)
    return tuple(
        Result(
            id=candidate.id,
            rank=rank,
            first_rank=rank,
            score=sigmoid(score),
            start=candidate.start,
            end=candidate.end,
            source=candidate.source,
            position=candidate.position,
        )
        for rank, (candidate, score) in enumerate(zip(candidates, scores, strict=True), 1)
    )


def _look(state: State, index: int) -> Look:
    return state.looks.get(str(index), _NO_LOOK)
