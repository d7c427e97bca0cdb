"""Fit the fusion's weights, the shortlist's margin and the verdict from labelled queries."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

from askrank.scoring.fusion import Signals, centred, z_scores
from askrank.scoring.selection import count_contenders
from askrank.scoring.verdict import is_match
from askrank.values.settings import Settings
from askrank.values.signals import BIAS, FIRST_STAGE, LIKENESS
from askrank.values.weights import FusionParams

Array = NDArray[np.float64]

FOLDS = 5
_RIDGE = 4.0
"""On standardised signals, and worth a few queries: a small set cannot pull a weight far."""
_RIGHT_LEADERS_KEPT = 0.94
_CLEAR_GAIN = 1.0
"""In log-likelihood. A signal that explains less than this gets no weight."""


@dataclass(frozen=True)
class Sample:
    """What was measured for one query."""

    group: str
    """Queries of one group, those with the same right answers, are held out together."""
    scores: list[float]
    """The first stage's, falling."""
    right: list[bool]
    signals: list[Signals]
    """Of the candidates that were looked at, which are the first ones."""
    absent: Signals | None = None
    """Of the leader once the right answers are taken away."""

    @property
    def contested(self) -> bool:
        """Whether both a right and a wrong candidate were looked at. Only such a query says anything about weights."""
        return len(set(self.right[: len(self.signals)])) == 2

    def first(self, logits: bool) -> list[float]:
        return self.scores if logits else z_scores(self.scores, len(self.scores))


@dataclass(frozen=True)
class Validation:
    """For each sample, by weights that were fitted without its group."""

    hits: list[bool]
    looks: list[int]
    right_leaders_matched: list[bool]
    absent_leaders_refused: list[bool]


def fit(samples: Sequence[Sample], start: FusionParams, settings: Settings, looks: float) -> FusionParams:
    """`start` names the signals and the widest shortlist. `looks` is the budget a query, on average."""
    weights = replace(start, fusion=_fit_fusion(samples, start))
    weights = weights if start.margin is None else _fit_shortlist(samples, weights, settings, looks)
    present = [s.signals[leader] for s in samples if s.right[leader := leader_of(s, weights, settings)]]
    absent = [sample.absent for sample in samples if sample.absent]
    answers = [name for name in start.verdict if name != BIAS]
    return replace(
        weights,
        verdict=_fit_verdict(present, absent, answers) or start.verdict,
        encoder_verdict=_fit_verdict(present, absent, [LIKENESS, *answers]),
    )


def cross_validate(samples: Sequence[Sample], start: FusionParams, settings: Settings, looks: float) -> Validation:
    folds = [zlib.crc32(sample.group.encode(errors="replace")) % FOLDS for sample in samples]
    fitted = {
        fold: fit([sample for sample, own in zip(samples, folds, strict=True) if own != fold], start, settings, looks)
        for fold in set(folds)
    }
    validation = Validation([], [], [], [])
    for sample, fold in zip(samples, folds, strict=True):
        weights = fitted[fold]
        count, leader = _contenders(sample, weights, settings), leader_of(sample, weights, settings)
        validation.hits.append(sample.right[leader])
        validation.looks.append(count)
        if sample.right[leader]:
            validation.right_leaders_matched.append(is_match(sample.signals[leader], weights))
        if sample.absent:
            validation.absent_leaders_refused.append(not is_match(sample.absent, weights))
    return validation


def leader_of(sample: Sample, weights: FusionParams, settings: Settings) -> int:
    """The place of the candidate that these weights put first."""
    features = _features(sample, weights, _contenders(sample, weights, settings))
    return int(np.argmax(features @ list(weights.fusion.values())))


def _contenders(sample: Sample, weights: FusionParams, settings: Settings) -> int:
    return min(count_contenders(sample.scores, weights, settings), len(sample.signals))


def _features(sample: Sample, weights: FusionParams, count: int) -> Array:
    rows = [
        {**signals, FIRST_STAGE: first}
        for signals, first in zip(sample.signals[:count], sample.first(weights.logits), strict=False)
    ]
    return np.array([centred(rows, name) for name in weights.fusion]).T


def _fit_fusion(samples: Sequence[Sample], start: FusionParams) -> dict[str, float]:
    """Listwise logistic regression. A weight keeps its sign, and is zero unless it clearly helps."""
    lists = [s for s in samples if s.contested]
    names = [n for n in start.fusion if n == FIRST_STAGE or any(n in look for s in lists for look in s.signals)]
    if not lists:
        return {FIRST_STAGE: 1.0}
    start = replace(start, fusion={name: start.fusion[name] for name in names})
    x = np.zeros((len(lists), max(len(s.signals) for s in lists), len(names)))
    present, right = np.zeros(x.shape[:2], bool), np.zeros(x.shape[:2], bool)
    for row, sample in enumerate(lists):
        count = len(sample.signals)
        x[row, :count], present[row, :count], right[row, :count] = (
            _features(sample, start, count),
            True,
            sample.right[:count],
        )
    spread = x[present].std(0).clip(1e-9)
    x /= spread

    def loss(w: Array) -> tuple[float, Array]:
        every, good = (np.where(mask, x @ w, -np.inf) for mask in (present, right))
        totals = [logsumexp(scores, 1, keepdims=True) for scores in (every, good)]
        gradient = np.einsum("qc,qcs->s", np.exp(every - totals[0]) - np.exp(good - totals[1]), x)
        return float((totals[0] - totals[1]).sum() + _RIDGE * w @ w / 2), gradient + _RIDGE * w

    def best(without: set[str]) -> tuple[float, Array]:
        bounds = [(0, 0) if n in without else (None, 0) if start.fusion[n] < 0 else (0, None) for n in names]
        found = minimize(loss, np.zeros(len(names)), jac=True, bounds=bounds)
        return found.fun, found.x

    dropped: set[str] = set()
    for name in reversed([name for name in names if name != FIRST_STAGE]):
        if best(dropped | {name})[0] - best(dropped)[0] < _CLEAR_GAIN:
            dropped.add(name)
    weights = {name: round(float(w), 4) for name, w in zip(names, best(dropped)[1] / spread, strict=True)}
    return weights if any(weights.values()) else weights | {FIRST_STAGE: 1.0}


def _fit_shortlist(samples: Sequence[Sample], weights: FusionParams, settings: Settings, looks: float) -> FusionParams:
    """Of the shortlists within the budget, the one that most often holds a right answer."""
    margins = np.arange(0.25, (weights.margin or 0.0) + 0.01, 0.25)
    gaps = np.full((len(samples), weights.max_looks), np.inf)
    for row, sample in zip(gaps, samples, strict=True):
        scores = sample.scores[: min(len(sample.signals), len(row))]
        row[: len(scores)] = scores[0] - np.array(scores)
    firsts = np.array([[*sample.right, True].index(True) for sample in samples])
    choices = [((0, 0.0), 0.0, 1)]
    for margin in margins:
        for most in range(2, weights.max_looks + 1):
            counts = (gaps[:, :most] <= margin).sum(1)
            if counts.mean() <= looks:
                choices.append(((int((firsts < counts).sum()), -counts.mean()), float(margin), most))
    _, chosen, most = max(choices)
    return replace(weights, margin=chosen, max_looks=most)


def _fit_verdict(present: list[Signals], absent: list[Signals], names: list[str]) -> dict[str, float]:
    """Logistic regression sets the direction, and the share of right answers to keep sets the threshold.

    It is empty if too few samples have the first signal.
    """
    present, absent = ([signals for signals in side if names[0] in signals] for side in (present, absent))
    if min(len(present), len(absent)) < 20:
        return {}
    x = np.array([[*(signals.get(name, 0.0) for name in names), 1.0] for signals in (*present, *absent)])
    y = np.arange(len(x)) < len(present)

    def loss(w: Array) -> tuple[float, Array]:
        logits = x @ w
        return float((np.logaddexp(0, logits) - y * logits).sum() + w @ w / 2), x.T @ (expit(logits) - y) + w

    w = minimize(loss, np.zeros(x.shape[1]), jac=True, bounds=[(0, None)] * len(names) + [(None, None)]).x[:-1]
    if not w.any():
        return {}
    threshold = np.quantile(x[y, :-1] @ w, 1 - _RIGHT_LEADERS_KEPT, method="lower") - 1e-3
    return {name: round(float(value), 4) for name, value in zip([*names, BIAS], [*w, -threshold], strict=True)}
