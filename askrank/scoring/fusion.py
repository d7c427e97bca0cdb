"""The arithmetic of the shortlist and the fusion, which fitting shares with the graph."""

import statistics
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from askrank.values.settings import Settings
from askrank.values.weights import FusionParams

Signals: TypeAlias = Mapping[str, float]


def count_contenders(scores: Sequence[float], weights: FusionParams, settings: Settings) -> int:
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


def min_max(values: Sequence[float | None], among: int | None = None) -> list[float]:
    """Scale so that the first `among` values run from 0 to 1, as VISA does. A missing value gets their mean."""
    known = [value for value in values[:among] if value is not None] or [0.0]
    low, spread = min(known), max(known) - min(known) or 1.0
    return [((statistics.fmean(known) if value is None else value) - low) / spread for value in values]
