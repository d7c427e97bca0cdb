"""How good a ranking is, and whether one is better than another."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from askrank.evaluation.annotations import LabelledQuery


@dataclass(frozen=True)
class Metrics:
    """Recall is the field's hit rate, from 0 to 1: any right answer in the first k (trec_eval's success)."""

    recall_1: float
    recall_5: float
    recall_10: float
    median_rank: float
    mean_rank: float
    ndcg_10: float


@dataclass(frozen=True)
class Paired:
    won: int
    lost: int
    p: float

    def describe(self) -> str:
        """The outcome as a sentence."""
        noise = ", within noise" if self.p >= 0.05 else ""
        return f"{self.won} won and {self.lost} lost at rank 1 (p = {self.p:.2g}{noise})."


def first_relevant_rank(order: Sequence[str], relevant: Collection[str], size: int) -> int:
    """The rank of the first right answer, from 1. With none in `order`, one past the gallery's `size`."""
    return next((rank for rank, item in enumerate(order, 1) if item in relevant), size + 1)


def ndcg(order: Sequence[str], relevant: Mapping[str, int], k: int = 10) -> float:
    """With the grade as the gain, as in trec_eval. A file that comes twice, as a video's spans do, gains once."""
    left = dict(relevant)
    ideal = _dcg(sorted(relevant.values(), reverse=True)[:k])
    return _dcg(left.pop(item, 0) for item in order[:k]) / ideal if ideal else 0.0


def measure(orders: Sequence[Sequence[str]], queries: Sequence[LabelledQuery], size: int) -> Metrics:
    """Average over `queries`, each with its order of a gallery of `size` items."""
    pairs = [(order, query.relevant) for order, query in zip(orders, queries, strict=True)]
    ranks = [first_relevant_rank(order, relevant, size) for order, relevant in pairs]

    def recall(k: int) -> float:
        # In a gallery smaller than k, the rank of an absent answer is within k too.
        return fmean(rank <= min(k, size) for rank in ranks)

    gain = fmean(ndcg(order, relevant) for order, relevant in pairs)
    return Metrics(recall(1), recall(5), recall(10), float(median(ranks)), fmean(ranks), gain)


def paired(before: Sequence[bool], after: Sequence[bool]) -> Paired:
    """McNemar's exact two-sided test, on whether each query was right before and after."""
    from scipy.stats import binomtest  # Slow to import, and only this needs it.

    changed = [bool(now) for was, now in zip(before, after, strict=True) if was != now]
    won = sum(changed)
    return Paired(won, len(changed) - won, float(binomtest(won, len(changed)).pvalue) if changed else 1.0)


def _dcg(gains: Iterable[int]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))
