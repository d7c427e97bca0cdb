"""A folder of pictures and videos that can be searched."""

import asyncio
import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any

from askrank.graph.reranker import Reranker
from askrank.library import work
from askrank.library.catalogue import Catalogue
from askrank.library.cluster import mapper
from askrank.library.scan import Scan, Scanner
from askrank.library.store import Store
from askrank.media.folders import Listing, walk
from askrank.tools.embedding import Embedded, embedding_key
from askrank.tools.loop import on_own_loop, run_sync
from askrank.tools.protocols import Vectors
from askrank.values.candidate import Item, Skipped
from askrank.values.errors import InputError
from askrank.values.limits import MAX_CANDIDATES
from askrank.values.ranking import Ranking

_CHUNK = 512
_MOST_LOST = 1000
"""With so many files gone, the disk is probably unplugged, and a search stops looking for others."""


class Library:
    """The first search scans the folder. After that it is scanned only when told.

    `exclude` holds glob patterns of files and folders to leave out. With `follow_links=False`, so is anything whose
    real path is outside the folder. `progress(done, total)` is called from another thread while files are read.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        reranker: Reranker | None = None,
        *,
        exclude: Sequence[str] = (),
        follow_links: bool = True,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.folder = Path(os.path.realpath(os.path.expanduser(folder)))
        if not os.fspath(folder) or not os.path.isdir(self.folder):
            raise InputError(f"{os.fspath(folder)!r} is not a folder. Check the name, and that its disk is plugged in.")
        self.reranker = reranker or Reranker()
        self._prefix = os.path.join(self.folder, "")
        self._exclude = (exclude,) if isinstance(exclude, str) else tuple(exclude)
        self._follow_links = follow_links
        self._progress = progress or (lambda done, total: None)
        self._scanning = asyncio.Lock()
        self._catalogue: Catalogue | None = None
        self._skipped: tuple[Skipped, ...] = ()

    @property
    def files(self) -> Collection[str]:
        """The ids of the files in the index, as of the last scan."""
        return self._catalogue.entries.keys() if self._catalogue else ()

    def twin(self, reranker: Reranker, *, confined: bool) -> "Library":
        """This library, or one on the same index, that has `reranker` and, if `confined`, follows no link out."""
        follow = self._follow_links and not confined
        if reranker is self.reranker and follow == self._follow_links:
            return self
        return Library(self.folder, reranker, exclude=self._exclude, follow_links=follow, progress=self._progress)

    async def ascan(self, *, describe: bool = False, ray: str | None = None) -> Scan:
        """Index what is new. `describe` also has each item described ahead of time; `ray` is a cluster's address."""
        return await on_own_loop(self._scan_in_turn(describe, ray))

    def scan(self, *, describe: bool = False, ray: str | None = None) -> Scan:
        return run_sync(self.ascan(describe=describe, ray=ray))

    async def asearch(self, query: str, n: int = 10, **options: Any) -> Ranking:
        """The best `n` results. `options` are those of `Reranker.arerank`."""
        if own := options.keys() & {"limit", "first_stage"}:
            raise InputError(f"A library's search takes no {own.pop()}. The number of results is n.")
        options = self.reranker.checked(**options)
        k = options.get("k", self.reranker.settings.k)
        for name, value in {"n": n, "k": k}.items():
            if not isinstance(value, int) or not 0 < value <= MAX_CANDIDATES:
                raise InputError(f"{name} must be a whole number from 1 to {MAX_CANDIDATES:,}, not {value!r}.")
        started = time.perf_counter()
        vector = await self.reranker.aembed_query(query)
        paused = time.perf_counter()
        catalogue = await self._scanned()
        started += time.perf_counter() - paused
        items, lost = await asyncio.to_thread(self._shortlist, catalogue, vector, max(k, n), None)
        if options.get("fusion", self.reranker.settings.fusion) == "minmax" and len(items) >= max(k, n):
            items += await asyncio.to_thread(self._farthest, catalogue, vector, items)
        options |= {"limit": n, "first_stage": "encoder"}
        ranking = await self.reranker.arerank(query, items, **options)
        skipped = tuple(dict.fromkeys((*self._skipped, *lost, *ranking.skipped)))
        return replace(ranking, skipped=skipped, seconds=time.perf_counter() - started)

    def search(self, query: str, n: int = 10, **options: Any) -> Ranking:
        return run_sync(self.asearch(query, n, **options))

    async def afirst_stage(self, query: str, n: int | None, *, among: Collection[str] | None = None) -> list[Item]:
        """The encoder's best `n` spans, of the files `among` if given. With None, every span by its score alone."""
        vector = await self.reranker.aembed_query(query)
        items, _ = await asyncio.to_thread(self._shortlist, await self._scanned(), vector, n, among)
        return items

    async def aitems(self, id: str) -> list[tuple[Item, Embedded]]:
        """One file's spans in order, with their vectors. Empty if it is not in the index, or is gone."""
        catalogue = await self._scanned()

        def read() -> list[tuple[Item, Embedded]]:
            pairs = [(self._checked(catalogue, item), span) for item, span in catalogue.items([id])]
            return sorted(((item, span) for item, span in pairs if item), key=lambda pair: pair[1].start or 0.0)

        return await asyncio.to_thread(read)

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
        listing = await asyncio.to_thread(self._list)
        scan = await scanner.run(listing, self.reranker.cache.forget, _CHUNK if ray is None else None)
        self._catalogue, self._skipped = Catalogue(scanner.store, self._prefix, scanner.entries), scan.skipped
        return scan, self._catalogue

    async def _describe(self, catalogue: Catalogue, ray: str | None) -> tuple[Skipped, ...]:
        def read() -> list[Item]:
            one_of_each = list({entry[2]: name for name, entry in catalogue.entries.items()}.values())
            chunks = (catalogue.items(one_of_each[at : at + _CHUNK]) for at in range(0, len(one_of_each), _CHUNK))
            checked = (self._checked(catalogue, item) for chunk in chunks for item, _ in chunk)
            return [item for item in checked if item]

        items, done, failed = await asyncio.to_thread(read), 0, dict[str, str]()
        each = mapper(self.reranker, ray, "model", "describer", "video_describer")
        async with aclosing(each(work.describe, items)) as outcomes:
            async for item, reason in outcomes:
                failed |= {item.id: reason} if reason else {}
                self._progress(done := done + 1, len(items))
        return tuple(Skipped(*pair) for pair in sorted(failed.items()))

    def _list(self) -> Listing:
        listing = walk(self.folder, self._exclude)
        if not self._follow_links:
            for name in listing.links:
                del listing.files[name]
            for name in [name for name in listing.unreadable if not self._inside(self._prefix + name)]:
                del listing.unreadable[name]
        return listing

    def _inside(self, path: str) -> bool:
        return os.path.realpath(path).startswith(self._prefix)

    def _shortlist(
        self, catalogue: Catalogue, query: Vectors, n: int | None, among: Collection[str] | None
    ) -> tuple[list[Item], list[Skipped]]:
        """Files that have gone since the scan make way for others."""
        lost: set[str] = set()
        while True:
            found = catalogue.best(query, n and n + len(lost), among, lost)
            checked = [self._checked(catalogue, item) for item in found]
            items = [item for item in checked if item]
            lost |= {item.id for item, kept in zip(found, checked, strict=True) if not kept}
            if n is None or len(items) >= n or len(items) == len(found) or len(lost) > _MOST_LOST:
                return items[:n], [Skipped(name, "it has left the folder since the scan") for name in sorted(lost)]

    def _farthest(self, catalogue: Catalogue, query: Vectors, nearest: list[Item]) -> list[Item]:
        """Min-max scales the first stage over the whole gallery, so it needs the very last item too."""
        last, _ = self._shortlist(catalogue, -query, 1, None)
        known = {(item.id, item.start) for item in nearest}
        return [replace(item, score=-(item.score or 0.0)) for item in last if (item.id, item.start) not in known]

    def _checked(self, catalogue: Catalogue, item: Item) -> Item | None:
        """None if the file has gone since the scan. If it has changed, it loses what was known of its old content."""
        now = work.status(item.source)
        if now is None or not (self._follow_links or self._inside(item.source)):
            return None
        return item if now == catalogue.entries[item.id][:2] else replace(item, digest=None, times=())
