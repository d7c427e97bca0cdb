"""Fuse the first stage's scores with the contenders' signals."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from askrank.values.signals import FIRST_STAGE

Signals: TypeAlias = Mapping[str, float]
Parts: TypeAlias = dict[str, float]
"""Each signal's weighted part in one candidate's total."""


def fitted_parts(first_stage: Sequence[float], contenders: Sequence[Signals], weights: Signals) -> list[Parts]:
    """Weigh each signal, less its mean over the contenders, who are the first of the candidates."""
    mean = statistics.fmean(first_stage[: len(contenders)] or [0.0])
    parts = [{FIRST_STAGE: weights.get(FIRST_STAGE, 0.0) * (score - mean)} for score in first_stage]
    for name in (name for name in weights if name != FIRST_STAGE):
        for part, value in zip(parts, centred(contenders, name), strict=False):
            part[name] = weights[name] * value
    return parts


def min_max_parts(
    first_stage: Sequence[float], shortlisted: int, contenders: Sequence[Signals], signs: Signals
) -> list[Parts]:
    """Scale each signal from 0 to 1 over the shortlist, so that what lies below it changes nothing."""
    among = max(shortlisted, 1)
    scaled = min_max(z_scores(first_stage, among), among)  # z-scores cannot overflow
    parts = [{FIRST_STAGE: score * (FIRST_STAGE in signs)} for score in scaled]
    for name in (name for name in signs if name != FIRST_STAGE):
        values = [signs[name] * signals[name] if name in signals else None for signals in contenders]
        for part, value in zip(parts, min_max(values), strict=False):
            part[name] = value
    return parts


def z_scores(values: Sequence[float], among: int) -> list[float]:
    """Standard scores, by the mean and deviation of the first `among` values."""
    if not values:
        return []
    size = max(map(abs, values[:among])) or 1.0  # so that no scale overflows
    scaled = [value / size for value in values]
    mean = statistics.fmean(scaled[:among])
    deviation = float(np.std(scaled[:among])) or 1.0
    return [max((value - mean) / deviation, -1e6) for value in scaled]


def centred(contenders: Sequence[Signals], name: str) -> list[float]:
    """One signal less its mean. A contender that lacks it, as after a failed look, gets zero."""
    mean = statistics.fmean([signals[name] for signals in contenders if name in signals] or [0.0])
    return [signals.get(name, mean) - mean for signals in contenders]


def min_max(values: Sequence[float | None], among: int | None = None) -> list[float]:
    """Scale so that the first `among` values run from 0 to 1, as VISA does. A missing value gets their mean."""
    known = [value for value in values[:among] if value is not None] or [0.0]
    low = min(known)
    spread = max(known) - low or 1.0
    mean = statistics.fmean(known)
    return [((mean if value is None else value) - low) / spread for value in values]


def sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2
