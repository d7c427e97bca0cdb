"""A folder's spans in memory, and the search through them. Everything here blocks."""

import threading
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from askrank.inference.dense import at_span
from askrank.inference.embedding import Embedded
from askrank.inference.retriever import Filter
from askrank.library.codes import rough_products
from askrank.library.store import Entry, Store
from askrank.tools.protocols import Vectors
from askrank.values.candidate import CandidateRef
from askrank.values.errors import StoreError

Numbers: TypeAlias = NDArray[np.intp]
Out = TypeVar("Out")

WHOLE = 20_000
"""Up to this many spans, all vectors are held in memory. Of more, only their codes are."""
SPANS_AHEAD = 3
"""How many spans of one video may come before other files."""
_SPARE = 64
"""How many spans more than twice those wanted are scored exactly."""


class Catalogue:
    """It reads the store on first use, and again if another scan has cleared away the version that it was reading."""

    def __init__(self, store: Store, prefix: str, entries: dict[str, Entry]) -> None:
        self.entries = entries
        self._load = partial(_Loaded, store, prefix, entries)
        self._loaded: _Loaded | None = None
        self._loading = threading.Lock()

    def best(self, query: Vectors, n: int | None, where: Filter, without: Collection[str]) -> list[CandidateRef]:
        return self._with(lambda loaded: loaded.best(query, n, where, without))

    def items(self, names: Collection[str]) -> list[tuple[CandidateRef, Embedded]]:
        return self._with(lambda loaded: loaded.items(loaded.rows_of(names)))

    def dropped(self) -> list[str]:
        """The files whose vectors have left the index since the scan, so that no search can find them."""
        return self._with(lambda loaded: loaded.dropped)

    def _with(self, use: Callable[["_Loaded"], Out], retries: int = 3) -> Out:
        with self._loading:
            loaded = self._loaded = self._loaded or self._load()
        try:
            return use(loaded)
        except StoreError:
            if not retries:
                raise
        with self._loading:
            if self._loaded is loaded:
                self._loaded = None
        del loaded
        return self._with(use, retries - 1)


class _Loaded:
    """A row is one span of one file. Copies of a file share their spans, and so tie exactly."""

    def __init__(self, store: Store, prefix: str, entries: dict[str, Entry]) -> None:
        self._prefix, self._entries, self._names = prefix, entries, list(entries)
        numbers: dict[str, int] = {}
        contents = np.fromiter((numbers.setdefault(entry.digest, len(numbers)) for entry in entries.values()), np.intp)
        with store.spans_of(list(numbers)) as spans:
            count = len(spans.contents)
            self._read: Callable[[Numbers], list[Embedded]] = spans.read
            self._nearness: Callable[[Vectors], Vectors]
            if count > WHOLE:
                codes, steps = spans.codes()
                self._nearness = lambda query: rough_products(codes, steps, query)
            else:
                held = spans.read(np.arange(count))
                self._read = lambda wanted: [held[number] for number in wanted.tolist()]
                self._nearness = _nearest_frames(held)
        self._are_videos = spans.are_videos
        sizes = np.bincount(spans.contents, minlength=len(numbers))
        self._sizes = sizes[contents]
        self.dropped = [self._names[file] for file in np.flatnonzero(self._sizes == 0).tolist()]
        self._firsts = self._sizes.cumsum() - self._sizes
        self._file = np.repeat(np.arange(len(contents)), self._sizes)
        by_content = np.argsort(spans.contents, kind="stable")
        self._span = by_content[_ranges((sizes.cumsum() - sizes)[contents], self._sizes)]

    def best(self, query: Vectors, n: int | None, where: Filter, without: Collection[str]) -> list[CandidateRef]:
        rows = None if where.ids is None else self.rows_of(where.ids)
        if where.kind:
            of_kind = np.flatnonzero(self._are_videos[self._span] == (where.kind == "video"))
            rows = of_kind if rows is None else np.intersect1d(rows, of_kind)
        if without:
            rows = np.setdiff1d(np.arange(len(self._span)) if rows is None else rows, self.rows_of(without))
        if n is not None and len(self._span):
            rows = self._likely(query, n, rows)
        ranked = sorted(
            (item for item, _ in self.items(np.arange(len(self._span)) if rows is None else rows, query)),
            key=lambda item: (-(item.score or 0.0), item.id, item.start),
        )
        return ranked if n is None else _spread(ranked, n)

    def items(self, rows: Numbers, query: Vectors | None = None) -> list[tuple[CandidateRef, Embedded]]:
        pairs = []
        for file, span in zip(self._file[rows].tolist(), self._read(self._span[rows]), strict=True):
            name = self._names[file]
            whole = CandidateRef(name, source=self._prefix + name, digest=self._entries[name].digest)
            pairs.append((at_span(whole, span, query), span))
        return pairs

    def rows_of(self, names: Collection[str]) -> Numbers:
        files = np.array(sorted({self._numbers[name] for name in names if name in self._numbers}), np.intp)
        return _ranges(self._firsts[files], self._sizes[files])

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self._names)}

    def _likely(self, query: Vectors, n: int, among: Numbers | None) -> Numbers:
        """The rows worth scoring exactly: the nearest, from enough different files."""
        nearness = self._nearness(query)[self._span if among is None else self._span[among]]
        enough = reach = 2 * n + _SPARE
        while True:
            floor = np.partition(nearness, -reach)[-reach] if reach < len(nearness) else -np.inf
            near = np.flatnonzero(nearness >= floor)
            near = near[np.argsort(-nearness[near], kind="stable")]
            rows = near if among is None else among[near]
            turns = _turns(self._file[rows])
            ahead = turns < SPANS_AHEAD
            if ahead.sum() >= enough or reach >= len(nearness):
                # Ties at the floor all stay, so that the id decides between them.
                last = nearness[near[ahead][:enough]].min(initial=np.inf)
                return np.concatenate([rows[ahead & (nearness[near] >= last)], rows[~ahead][:enough]])
            reach *= 4


def _nearest_frames(spans: list[Embedded]) -> Callable[[Vectors], Vectors]:
    """A span is as near as its pooled vector or its nearest frame, so that a brief moment in it is not missed."""
    blocks = [np.vstack([span.vectors, span.pooled]) if span.times else span.vectors for span in spans]
    starts = np.cumsum([0, *map(len, blocks)])[:-1]
    rows = np.concatenate(blocks) if blocks else np.empty((0, 0), np.float32)
    return lambda query: np.maximum.reduceat(rows @ query, starts)


def _ranges(starts: Numbers, sizes: Numbers) -> Numbers:
    """The ranges with these starts and sizes, end to end."""
    numbers: Numbers = np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
    return numbers


def _turns(files: Numbers) -> Numbers:
    """How often each value has come before."""
    order = np.argsort(files, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(files)) - np.searchsorted(files[order], files[order])
    return turns


def _spread(ranked: list[CandidateRef], n: int) -> list[CandidateRef]:
    """A video's further spans only fill what room is left. Their scores are lowered, so that they stay behind."""
    seen: Counter[str] = Counter()
    ahead: list[CandidateRef] = []
    behind: list[CandidateRef] = []
    for item in ranked:
        seen[item.id] += 1
        (ahead if seen[item.id] <= SPANS_AHEAD else behind).append(item)
    if len(ahead) >= n or not behind:
        return ahead[:n]
    excess = (behind[0].score or 0.0) - (ahead[-1].score or 0.0)
    drop = excess + 1e-6 if excess >= 0 else 0.0
    return ahead + [replace(item, score=(item.score or 0.0) - drop) for item in behind[: n - len(ahead)]]
