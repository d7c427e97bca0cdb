"""A folder of pictures and videos that can be searched."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from askrank.graph.reranker import Reranker
from askrank.inference.embedding import Embedded, embedding_key
from askrank.library import work
from askrank.library.catalogue import Catalogue
from askrank.library.cluster import mapper
from askrank.library.scan import Scan, Scanner
from askrank.library.store import Store
from askrank.media.exclusions import Exclusion
from askrank.media.folders import Listing, walk
from askrank.media.stamps import read_stamp
from askrank.nodes.first_stage import encode, refuse_if_none_readable
from askrank.runtime.loop import on_own_loop, run_sync
from askrank.tools.protocols import Vectors
from askrank.values.candidate import CandidateRef, Skipped
from askrank.values.errors import InputError, ModelError
from askrank.values.limits import MAX_CANDIDATES
from askrank.values.ranking import Ranking

_CHUNK = 512
_MANY_LOST = 1000
"""With so many files gone, checking every file is quicker than asking the index for more and more."""
GONE = "it has left the folder since the scan"
DROPPED = "it has left the index since the scan"


class OutOfDateError(InputError):
    """None of the files that the last scan found can be searched any more."""


class Library:
    """The first search scans the folder. After that it is scanned only when told.

    `exclude` holds globs or paths of files and folders to leave out. With `follow_links=False`, a link that leads out
    of the folder is skipped. `progress(done, total)` is called from another thread while files are read.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        reranker: Reranker | None = None,
        *,
        exclude: Sequence[str | os.PathLike[str]] = (),
        follow_links: bool = True,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.folder = Path(os.path.realpath(os.path.expanduser(folder)))
        if not os.fspath(folder) or not os.path.isdir(self.folder):
            raise InputError(f"{os.fspath(folder)!r} is not a folder. Check the name, and that its disk is plugged in.")
        self.reranker = reranker or Reranker()
        self._prefix = os.path.join(self.folder, "")
        patterns = [exclude] if isinstance(exclude, str | os.PathLike) else exclude
        self._exclude = [Exclusion(pattern, str(self.folder)) for pattern in patterns]
        self._follow_links = follow_links
        self._progress = progress or (lambda done, total: None)
        self._scanning = asyncio.Lock()
        self._catalogue: Catalogue | None = None
        self._last_scan = Scan()

    @property
    def files(self) -> Collection[str]:
        """The ids of the files in the index, as of the last scan."""
        return self._catalogue.entries.keys() if self._catalogue else ()

    def twin(self, reranker: Reranker, *, confined: bool) -> "Library":
        """This library, or one on the same index, that has `reranker` and, if `confined`, follows no link out."""
        follow = self._follow_links and not confined
        if reranker is self.reranker and follow == self._follow_links:
            return self
        twin = Library(self.folder, reranker, follow_links=follow, progress=self._progress)
        twin._exclude = self._exclude
        return twin

    def list_files(self) -> Listing:
        """List the folder as it is now, without what this library leaves out. It blocks."""
        return walk(self.folder, self._exclude, follow_links=self._follow_links)

    async def ascan(self, *, describe: bool = False, ray: str | None = None) -> Scan:
        """Index what is new. `describe` also has each item described ahead of time; `ray` is a cluster's address."""
        return await on_own_loop(self._scan_in_turn(describe, ray))

    def scan(self, *, describe: bool = False, ray: str | None = None) -> Scan:
        return run_sync(self.ascan(describe=describe, ray=ray))

    async def asearch(self, query: str, n: int = 10, **options: Any) -> Ranking:
        """The best `n` results. `options` are those of `Reranker.arerank`, and `timeout` covers the whole call."""
        if own := options.keys() & {"limit", "first_stage"}:
            raise InputError(f"A library's search takes no {own.pop()}. The number of results is n.")
        options = self.reranker.checked(**options)
        k = options.get("k", self.reranker.settings.k)
        for name, value in {"n": n, "k": k}.items():
            if not isinstance(value, int) or not 0 < value <= MAX_CANDIDATES:
                raise InputError(f"{name} must be a whole number from 1 to {MAX_CANDIDATES:,}, not {value!r}.")
        async with _deadline(options.get("timeout", self.reranker.settings.timeout)):
            return await self._search(query, max(k, n), options | {"limit": n, "first_stage": "encoder"})

    def search(self, query: str, n: int = 10, **options: Any) -> Ranking:
        return run_sync(self.asearch(query, n, **options))

    async def afirst_stage(
        self, query: str, n: int | None, *, among: Collection[str] | None = None
    ) -> list[CandidateRef]:
        """The encoder's best `n` spans, of the files `among` if given. With None, every span by its score alone."""
        vector = await self.reranker.aembed_query(query)
        items, _ = await asyncio.to_thread(self._shortlist, await self._scanned(), vector, n, among)
        return items

    async def aitems(self, id: str) -> list[tuple[CandidateRef, Embedded]]:
        """One file's spans in order, with their vectors. Empty if it is not in the index, or is gone."""
        catalogue = await self._scanned()

        def read() -> list[tuple[CandidateRef, Embedded]]:
            pairs = [(self._checked(catalogue, item), span) for item, span in catalogue.items([id])]
            return sorted(((item, span) for item, span in pairs if item), key=lambda pair: pair[1].start or 0.0)

        return await asyncio.to_thread(read)

    async def _search(self, query: str, size: int, options: dict[str, Any]) -> Ranking:
        """Rerank a shortlist of this size, and add what the library knows to the ranking."""
        started = time.perf_counter()
        vector = await self.reranker.aembed_query(query)
        paused = time.perf_counter()
        catalogue = await self._scanned()
        scan = self._last_scan
        started += time.perf_counter() - paused
        items, lost = await asyncio.to_thread(self._shortlist, catalogue, vector, size, None)
        items, unreadable = await self._rescore_changed(query, items)
        refuse_if_none_readable(len(items), unreadable)
        try:
            ranking = await self.reranker.arerank(query, items, **options)
        finally:
            await asyncio.to_thread(self._forget_replaced, catalogue, items)
        if lost and ranking.found is False:
            doubt = "Some of the closest files have left the folder or the index, and may match. Scan again."
            ranking = replace(ranking, found=None, notes=(*ranking.notes, doubt))
        skipped = tuple(dict.fromkeys((*scan.skipped, *lost, *unreadable, *ranking.skipped)))
        notes = (*scan.notes, *ranking.notes)
        return replace(ranking, skipped=skipped, notes=notes, seconds=time.perf_counter() - started)

    async def _rescore_changed(self, query: str, items: list[CandidateRef]) -> tuple[list[CandidateRef], list[Skipped]]:
        """Score the files that have changed since the scan by their new content."""
        changed = {item.id: CandidateRef(item.id, item.source) for item in items if not item.digest}
        if not changed:
            return items, []
        rescored, unreadable = await encode(query, list(changed.values()), self.reranker.context)
        return [item for item in items if item.digest] + rescored, unreadable

    def _forget_replaced(self, catalogue: Catalogue, items: list[CandidateRef]) -> None:
        for item in items:
            work.forget_if_replaced(self.reranker.cache, item, catalogue.entries[item.id].stamp)

    async def _scanned(self) -> Catalogue:
        return self._catalogue or await on_own_loop(self._scan_once())

    async def _scan_once(self) -> Catalogue:
        async with self._scanning:
            return self._catalogue or (await self._scan(None))[1]

    async def _scan_in_turn(self, describe: bool, ray: str | None) -> Scan:
        async with self._scanning:
            scan, catalogue = await self._scan(ray)
        return replace(scan, skipped=scan.skipped + await self._describe(catalogue, ray)) if describe else scan

    async def _scan(self, ray: str | None) -> tuple[Scan, Catalogue]:
        key = await embedding_key(await self.reranker.models.get("encoder"), self.reranker.settings)
        each = mapper(self.reranker, ray, "encoder")
        scanner = Scanner(await asyncio.to_thread(Store, key), self._prefix, each, self._progress)
        listing = await asyncio.to_thread(self.list_files)
        scan = await scanner.run(listing, self.reranker.cache, _CHUNK if ray is None else None)
        self._catalogue = Catalogue(scanner.store, self._prefix, scanner.entries)
        self._last_scan = scan
        return scan, self._catalogue

    async def _describe(self, catalogue: Catalogue, ray: str | None) -> tuple[Skipped, ...]:
        def read() -> list[tuple[CandidateRef, str]]:
            one_of_each = list({entry.digest: name for name, entry in catalogue.entries.items()}.values())
            chunks = (catalogue.items(one_of_each[at : at + _CHUNK]) for at in range(0, len(one_of_each), _CHUNK))
            return [(item, catalogue.entries[item.id].stamp) for chunk in chunks for item, _ in chunk]

        rows, done, failed = await asyncio.to_thread(read), 0, dict[str, str]()
        each = mapper(self.reranker, ray, "model", "describer", "video_describer")
        async with aclosing(each(work.describe, rows)) as outcomes:
            async for (item, _), reason in outcomes:
                failed |= {item.id: reason} if reason else {}
                done += 1
                self._progress(done, len(rows))
        return tuple(Skipped(*pair) for pair in sorted(failed.items()))

    def _shortlist(
        self, catalogue: Catalogue, query: Vectors, n: int | None, among: Collection[str] | None
    ) -> tuple[list[CandidateRef], list[Skipped]]:
        """The best spans of the files that are still there, and the files that had to make way."""
        lost: set[str] = set()
        while True:
            found = catalogue.best(query, n and n + min(len(lost), _MANY_LOST), among, lost)
            checked = [self._checked(catalogue, item) for item in found]
            items = [item for item in checked if item]
            lost |= {item.id for item, kept in zip(found, checked, strict=True) if not kept}
            if n is None or len(items) >= n or len(items) == len(found):
                break
            if len(lost) > _MANY_LOST:
                lost |= {name for name in catalogue.entries if self._stamp(self._prefix + name) is None}
        reasons = dict.fromkeys(catalogue.dropped(), DROPPED) | dict.fromkeys(lost, GONE)
        if reasons and not items and among is None:
            raise OutOfDateError(
                f"None of the files that were scanned in {self.folder} can be searched now. "
                "If the folder was renamed or unplugged, open it where it is; otherwise scan again."
            )
        return items[:n], [Skipped(*pair) for pair in sorted(reasons.items())]

    def _checked(self, catalogue: Catalogue, item: CandidateRef) -> CandidateRef | None:
        """None if the file has gone since the scan. If it has changed, it loses what was known of its old content."""
        stamp = self._stamp(item.source)
        if stamp is None:
            return None
        return item if stamp == catalogue.entries[item.id].stamp else replace(item, digest=None, times=())

    def _stamp(self, path: str) -> str | None:
        """The file's stamp now. None if it is gone, or has become a link that this library does not follow."""
        if self._follow_links or os.path.realpath(path).startswith(self._prefix):
            return read_stamp(path)
        return None


@asynccontextmanager
async def _deadline(seconds: float | None) -> AsyncIterator[None]:
    """Cancel the block after so many seconds, and say so."""
    try:
        async with asyncio.timeout(seconds) as clock:
            yield
    except TimeoutError:
        if not clock.expired():
            raise
        advice = "Raise the timeout, and scan a large folder before its first search."
        raise ModelError(f"The query took more than {seconds:g} seconds. {advice}") from None
