"""Rerank labelled queries, several at a time, and measure the outcome."""

import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, cast

from askrank.evaluation.cases import Case, Cases
from askrank.evaluation.metrics import Metrics, Paired, first_relevant_rank, measure, paired
from askrank.graph.reranker import Reranker
from askrank.library.cluster import mapper
from askrank.library.work import Out, Work
from askrank.values.errors import InputError
from askrank.values.ranking import Ranking
from askrank.values.state import Input

Progress: TypeAlias = Callable[[int, int], None]


@dataclass(frozen=True)
class EvalRun:
    """One way of ranking all the cases."""

    cases: Cases
    orders: list[list[str]]
    rankings: list[Ranking] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def metrics(self) -> Metrics:
        return measure(self.orders, [case.labelled for case in self.cases.cases], self.cases.size)

    @property
    def ranks(self) -> list[int]:
        """The rank of each query's first relevant item."""
        pairs = zip(self.orders, self.cases.cases, strict=True)
        return [first_relevant_rank(order, case.labelled.relevant, self.cases.size) for order, case in pairs]

    def against(self, other: "EvalRun") -> Paired:
        """Queries won and lost at rank 1."""
        return paired([rank == 1 for rank in other.ranks], [rank == 1 for rank in self.ranks])

    def changed(self, other: "EvalRun") -> list[tuple[str, int, int]]:
        """Each query whose right answer moved, with its rank in `other` and here."""
        rows = zip(self.cases.cases, other.ranks, self.ranks, strict=True)
        return [(case.labelled.query, before, after) for case, before, after in rows if before != after]


def first_stage(cases: Cases) -> EvalRun:
    """The cases as the first stage alone ranks them."""
    return EvalRun(cases, [case.order for case in cases.cases])


async def run_trial(
    cases: Cases, reranker: Reranker, progress: Progress | None = None, ray: str | None = None
) -> EvalRun:
    """Rerank every case. Replies are cached as they come, so a run that was stopped goes on where it was."""
    started = time.perf_counter()
    rankings = await rank_all(cases.cases, reranker, {}, progress, ray)
    orders = []
    for case, ranking in zip(cases.cases, rankings, strict=True):
        head = [result.id for result in ranking]
        orders.append(head if reranker.settings.only_matches else head + case.order[reranker.settings.k :])
    return EvalRun(cases, orders, rankings, time.perf_counter() - started)


async def run_until(step: str, cases: Cases, reranker: Reranker, progress: Progress, ray: str | None = None) -> None:
    """Run each query as far as `step`, only to fill the cache. Later steps' models are not loaded."""
    if step not in (steps := list(reranker.graph.nodes)[1:]):
        raise InputError(f"There is no step {step!r}. The steps are: {', '.join(steps)}.")
    await _each(cases.cases, reranker, partial(_run_until, step=step), progress, ray)


async def rank_all(
    cases: Sequence[Case],
    reranker: Reranker,
    options: dict[str, Any],
    progress: Progress | None,
    ray: str | None = None,
) -> list[Ranking]:
    """Rerank each case with these per-call options, here or on a Ray cluster."""
    return await _each(cases, reranker, partial(_rank, options=options), progress, ray)


async def _each(
    cases: Sequence[Case], reranker: Reranker, work: Work[Case, Out], progress: Progress | None, ray: str | None
) -> list[Out]:
    k = reranker.settings.k
    rows = [replace(case, order=[], items=case.items[:k]) for case in cases]
    done: dict[int, Out] = {}
    async with aclosing(mapper(reranker, ray, *reranker.settings.roles())(work, rows)) as outcomes:
        async for row, outcome in outcomes:
            done[id(row)] = outcome
            if progress:
                progress(len(done), len(rows))
    return [done[id(row)] for row in rows]


async def _rank(reranker: Reranker, case: Case, options: dict[str, Any]) -> Ranking:
    return await reranker.arun(case.query, case.items, options | {"first_stage": case.first_stage})


async def _run_until(reranker: Reranker, case: Case, step: str) -> None:
    given = {"query": case.query, "candidates": case.items, "first_stage": case.first_stage}
    await reranker.graph.ainvoke(cast(Input, given), interrupt_after=[step])
