"""The arithmetic of the shortlist, the fusion and the verdict, which fitting shares with the graph."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from askrank.nodes.drop_uncertain import WEAKEST, WHOLE
from askrank.values.settings import Settings
from askrank.values.weights import BIAS, LIKENESS, Weights

Signals: TypeAlias = Mapping[str, float]

_BEYOND_DOUBT = math.log(0.9 / 0.1)


def count_contenders(scores: Sequence[float], weights: Weights, settings: Settings) -> int:
    """How many of these falling scores are close enough to the leader to be worth a look."""
    if settings.fusion == "minmax":
        return min(len(scores), settings.k, settings.max_looks or settings.k)
    margin = weights.margin if settings.margin is None else settings.margin
    most = min(settings.k, settings.max_looks or weights.max_looks)
    return sum(margin is None or scores[0] - score <= margin for score in scores[:most])


def standard(values: Sequence[float], among: int) -> list[float]:
    """Standard scores, by the mean and deviation of the first `among` values."""
    if not values:
        return []
    size = max(map(abs, values[:among])) or 1.0  # so that no scale overflows
    scaled = [value / size for value in values]
    mean, deviation = statistics.fmean(scaled[:among]), statistics.pstdev(scaled[:among]) or 1.0
    return [max((value - mean) / deviation, -1e6) for value in scaled]


def centred(contenders: Sequence[Signals], name: str) -> list[float]:
    """One signal less its mean. A contender that lacks it, as after a failed look, gets zero."""
    mean = statistics.fmean([signals[name] for signals in contenders if name in signals] or [0.0])
    return [signals.get(name, mean) - mean for signals in contenders]


def min_max(values: Sequence[float | None]) -> list[float]:
    """From 0 to 1, as VISA scales each signal. A missing value gets the others' mean."""
    known = [value for value in values if value is not None] or [0.0]
    low, spread = min(known), max(known) - min(known) or 1.0
    return [((statistics.fmean(known) if value is None else value) - low) / spread for value in values]


def likeness(logit: float, words: int) -> float:
    """The encoder's logit, on one scale for all queries: right pictures score lower for a query of few words."""
    return logit + 1.5 * max(5 - words, 0)


def is_match(signals: Signals, weights: Weights) -> bool:
    """The encoder has its say only while the model has any doubt."""
    answers = signals.get(WHOLE, 0.0), signals.get(WEAKEST, 0.0)
    sure = min(answers) > _BEYOND_DOUBT or max(answers) < -_BEYOND_DOUBT
    verdict = (LIKENESS in signals and not sure and weights.encoder_verdict) or weights.verdict
    return sum(weight * signals.get(name, 0.0) for name, weight in verdict.items()) + verdict.get(BIAS, 0.0) > 0
