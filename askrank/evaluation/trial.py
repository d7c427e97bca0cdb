"""Rerank labelled queries, several at a time, and measure the outcome."""

import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

from askrank.evaluation.cases import Case, Cases
from askrank.evaluation.metrics import Metrics, Paired, first_right, measure, paired
from askrank.graph.reranker import Reranker
from askrank.library.cluster import map_on_ray, settings_of
from askrank.library.work import map_here
from askrank.tools.registry import ROLES
from askrank.values.errors import InputError
from askrank.values.ranking import Ranking
from askrank.values.state import Input

Progress: TypeAlias = Callable[[int, int], None]


@dataclass(frozen=True)
class Trial:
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
        """Of each query's first right answer."""
        pairs = zip(self.orders, self.cases.cases, strict=True)
        return [first_right(order, case.labelled.relevant, self.cases.size) for order, case in pairs]

    def against(self, other: "Trial") -> Paired:
        """Queries won and lost at rank 1."""
        return paired([rank == 1 for rank in other.ranks], [rank == 1 for rank in self.ranks])

    def changed(self, other: "Trial") -> list[tuple[str, int, int]]:
        """Each query whose right answer moved, with its rank in `other` and here."""
        rows = zip(self.cases.cases, other.ranks, self.ranks, strict=True)
        return [(case.labelled.query, before, after) for case, before, after in rows if before != after]


def first_stage(cases: Cases) -> Trial:
    return Trial(cases, [case.order for case in cases.cases])


async def run_trial(
    cases: Cases, reranker: Reranker, progress: Progress | None = None, ray: str | None = None
) -> Trial:
    """Replies are cached as they come, so a trial that was stopped goes on where it was."""
    started = time.perf_counter()
    rankings = await rank_all(cases.cases, reranker, {}, progress, ray)
    orders = []
    for case, ranking in zip(cases.cases, rankings, strict=True):
        kept = [result.id for result in ranking]
        handed = set(case.order[: reranker.settings.k])
        head = [id for id in kept if id in handed]
        orders.append(head if reranker.settings.only_matches else head + case.order[reranker.settings.k :])
    return Trial(cases, orders, rankings, time.perf_counter() - started)


async def run_until(step: str, cases: Cases, reranker: Reranker, progress: Progress) -> None:
    """Run each query as far as `step`, only to fill the cache. Later steps' models are not loaded."""
    graph, done = reranker.build_graph(), 0
    if step not in graph.nodes:
        raise InputError(f"There is no step {step!r}. The steps are: {', '.join(list(graph.nodes)[1:])}.")

    async def run(_: Reranker, case: Case) -> None:
        given: Input = {"query": case.labelled.query, "candidates": case.items, "first_stage": case.first_stage}
        await graph.ainvoke(given, interrupt_after=[step])

    async for _ in map_here(reranker, run, cases.cases):
        progress(done := done + 1, len(cases.cases))


async def rank_all(
    cases: Sequence[Case],
    reranker: Reranker,
    options: dict[str, Any],
    progress: Progress | None,
    ray: str | None = None,
) -> list[Ranking]:
    k = reranker.settings.k
    rows = [(n, replace(case, order=[], items=case.items[:k] + case.items[k:][-1:])) for n, case in enumerate(cases)]
    work = partial(_rank, options=options)
    outcomes = map_on_ray(ray, settings_of(reranker, *ROLES), work, rows) if ray else map_here(reranker, work, rows)
    rankings: dict[int, Ranking] = {}
    async with aclosing(outcomes):
        async for (number, _), ranking in outcomes:
            rankings[number] = ranking
            if progress:
                progress(len(rankings), len(cases))
    return [rankings[number] for number in range(len(cases))]


async def _rank(reranker: Reranker, row: tuple[int, Case], options: dict[str, Any]) -> Ranking:
    _, case = row
    return await reranker.arerank(case.labelled.query, case.items, first_stage=case.first_stage, **options)
