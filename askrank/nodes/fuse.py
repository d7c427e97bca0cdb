"""Weigh the signals, reorder the contenders, and give each result its verdict."""

import math
import statistics
from dataclasses import dataclass, replace

from askrank.inference.context import Context
from askrank.nodes.first_stage import refuse_if_none_readable
from askrank.scoring.fusion import Signals, centred, min_max, standard
from askrank.scoring.verdict import doubts, judged
from askrank.values.candidate import CandidateRef, Skipped
from askrank.values.ranking import Ranking, Result
from askrank.values.settings import Settings
from askrank.values.state import Look, State, Update
from askrank.values.weights import FIRST_STAGE


@dataclass(frozen=True)
class Weighed:
    """The readable candidates, each by its index in `State.items`."""

    order: list[int]
    parts: dict[int, dict[str, float]]
    """Each signal's weighted part in the candidate's total."""
    weights: dict[str, float]


def weigh(state: State, settings: Settings) -> Weighed:
    """Order the contenders by the weighted sum of their signals. The rest keep their order below them."""
    plan = state.plan
    readable = [index for index in range(len(state.items)) if not _look(state, index).unreadable]
    contenders = [index for index in readable if index < plan.contenders]
    first = [state.items[index].score or 0.0 for index in readable]
    signals: list[Signals] = [_look(state, index).signals if len(contenders) > 1 else {} for index in contenders]
    weights = {n: w for n, w in plan.weights.fusion.items() if n == FIRST_STAGE or any(n in s for s in signals)}
    if settings.fusion == "minmax":
        weights = {name: math.copysign(1, weight) for name, weight in weights.items() if weight}
        parts = _min_max_parts(first, sum(index < settings.k for index in readable), signals, weights)
    else:
        parts = _fitted_parts(first if plan.weights.logits else standard(first, settings.k), signals, weights)
    by_index = dict(zip(readable, parts, strict=True))
    contenders.sort(key=lambda index: -sum(by_index[index].values()))
    return Weighed([*contenders, *readable[len(contenders) :]], by_index, weights)


async def fuse(state: State, context: Context) -> Update:
    """Make the ranking: each result's place, score and verdict."""
    plan, settings = state.plan, context.settings
    entries = [(item, _look(state, index)) for index, item in enumerate(state.items)]
    skipped = [Skipped(item.id, look.unreadable) for item, look in entries if look.unreadable]
    refuse_if_none_readable(len(entries) - len(skipped), skipped)

    weighed = weigh(state, settings)
    weights = weighed.weights
    totals = {index: sum(parts.values()) for index, parts in weighed.parts.items()}
    first_ranks = {index: rank for rank, index in enumerate(totals, 1)}
    middle = statistics.fmean(list(totals.values())[: settings.k] or [0.0])
    results, ceiling = [], 1.0
    for index in weighed.order:
        total = totals[index]
        score = total / max(len(weights), 1) if settings.fusion == "minmax" else _sigmoid(total - middle)
        ceiling = max(min(ceiling, score), 0.0)
        parts = weighed.parts[index] if index < plan.contenders else {}
        results.append(_result(*entries[index], first_ranks[index], ceiling, parts, state))

    verdicts = {result.match for result in results if result.evidence or result.failed}
    found = True if True in verdicts else False if verdicts == {False} or not results else None
    if found is False:  # the best of a bad lot must not pass for a good result
        results = [replace(result, score=result.score / 2) for result in results]
    kept = [result for result in results if result.match or not settings.only_matches][: plan.options.get("limit")]
    ranking = Ranking(
        state.query,
        tuple(replace(result, rank=rank) for rank, result in enumerate(kept, 1)),
        skipped=(*state.skipped, *skipped),
        failed=tuple(Skipped(item.id, look.failed) for item, look in entries if look.failed),
        looks=len(state.looks),
        found=found,
        weights=weights,
        models=state.models,
        notes=(*state.notes, *(doubts(results) if found is False else ())),
    )
    return {"ranking": ranking}


def _look(state: State, index: int) -> Look:
    return state.looks.get(str(index)) or Look()


def _fitted_parts(first: list[float], contenders: list[Signals], weights: Signals) -> list[dict[str, float]]:
    mean = statistics.fmean(first[: len(contenders)] or [0.0])
    parts = [{FIRST_STAGE: weights.get(FIRST_STAGE, 0.0) * (score - mean)} for score in first]
    for name in (name for name in weights if name != FIRST_STAGE):
        for part, value in zip(parts, centred(contenders, name), strict=False):
            part[name] = weights[name] * value
    return parts


def _min_max_parts(
    first: list[float], shortlisted: int, contenders: list[Signals], weights: Signals
) -> list[dict[str, float]]:
    """Scale each signal over the shortlist, so that what lies below it changes nothing."""
    among = max(shortlisted, 1)
    scaled = min_max(standard(first, among), among)  # standard scores cannot overflow
    parts = [{FIRST_STAGE: score * (FIRST_STAGE in weights)} for score in scaled]
    for name in (name for name in weights if name != FIRST_STAGE):
        values = [weights[name] * signals[name] if name in signals else None for signals in contenders]
        for part, value in zip(parts, min_max(values), strict=False):
            part[name] = value
    return parts


def _sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2


def _result(
    item: CandidateRef, look: Look, first_rank: int, score: float, parts: dict[str, float], state: State
) -> Result:
    signals, match = judged(item, look, state)
    return Result(
        item.id,
        first_rank,
        first_rank,
        score,
        match,
        item.start,
        item.end,
        look.evidence,
        look.failed,
        signals,
        parts,
        look.skeletons,
        look.regions,
        item.source,
        item.position,
    )
