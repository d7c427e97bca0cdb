"""A library's first stage: the search through the index of its folder."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from askrank.inference.dense import DenseEncoder
from askrank.inference.embedding import Embedded
from askrank.inference.retriever import Filter, Retrieval, refuse_if_none_readable
from askrank.library import work
from askrank.library.catalogue import Catalogue
from askrank.library.scan import Scan
from askrank.media.stamps import read_stamp
from askrank.scoring.first_stage import in_order
from askrank.storage.cache import Cache
from askrank.tools.protocols import Vectors
from askrank.values.candidate import CandidateRef, Skipped
from askrank.values.conditions import SearchTerms
from askrank.values.errors import InputError

GONE = "it has left the folder since the scan"
DROPPED = "it has left the index since the scan"

_MANY_LOST = 1000
"""With so many files gone, checking every file is quicker than asking the index for more and more."""
_INCOMPLETE = "Some of the closest files have left the folder or the index, and may match. Scan again."


class OutOfDateError(InputError):
    """None of the files that the last scan found can be searched any more."""


@dataclass
class IndexRetriever:
    """One search of a folder's index. Files are checked as they are found, since they may have changed since."""

    prefix: str
    """The folder's real path, ending in a separator."""
    follow_links: bool
    encoder: DenseEncoder
    last_scan: Callable[[], Awaitable[tuple[Scan, Catalogue]]]
    """It scans, if there has been no scan yet."""
    scan_seconds: float = 0.0
    """How long the search waited for that."""
    _returned: list[tuple[CandidateRef, str]] = field(default_factory=list)
    """Each candidate that was returned, with its file's stamp at the scan."""

    async def retrieve(self, terms: SearchTerms, n: int | None, where: Filter) -> Retrieval:
        """The encoder's best `n` spans. With None, every span by its score alone."""
        [vector] = await self.encoder.embed_searches([terms])
        started = time.perf_counter()
        scan, catalogue = await self.last_scan()
        self.scan_seconds += time.perf_counter() - started
        found, lost = await asyncio.to_thread(self._nearest, catalogue, vector, n, where)

        candidates = [candidate for candidate in found if candidate.digest]
        changed = {one.id: CandidateRef(one.id, source=one.source) for one in found if not one.digest}
        unreadable: list[Skipped] = []
        if changed:
            rescored, unreadable = await self.encoder.score(list(changed.values()), [terms] * len(changed))
            candidates = in_order(candidates + rescored, "encoder")
            refuse_if_none_readable(len(candidates), unreadable)

        self._returned += [(candidate, catalogue.entries[candidate.id].stamp) for candidate in candidates]
        return Retrieval(
            candidates,
            first_stage="encoder",
            skipped=[*scan.skipped, *lost, *unreadable],
            notes=scan.notes,
            incomplete=_INCOMPLETE if lost else None,
        )

    async def spans_of(self, id: str) -> list[tuple[CandidateRef, Embedded]]:
        """One file's spans in order, with their vectors."""
        _, catalogue = await self.last_scan()

        def read() -> list[tuple[CandidateRef, Embedded]]:
            pairs = [(self._checked(catalogue, candidate), span) for candidate, span in catalogue.items([id])]
            present = [(candidate, span) for candidate, span in pairs if candidate]
            return sorted(present, key=lambda pair: pair[1].start or 0.0)

        return await asyncio.to_thread(read)

    def forget_replaced(self, cache: Cache) -> None:
        """Erase the answers about any file that took on another content during the search. It blocks."""
        for candidate, stamp in self._returned:
            work.forget_if_replaced(cache, candidate, stamp)

    def _nearest(
        self, catalogue: Catalogue, query: Vectors, n: int | None, where: Filter
    ) -> tuple[list[CandidateRef], list[Skipped]]:
        """The best spans of the files that are still there, and the files that had to make way."""
        lost: set[str] = set()
        while True:
            found = catalogue.best(query, n and n + min(len(lost), _MANY_LOST), where, lost)
            checked = [self._checked(catalogue, candidate) for candidate in found]
            present = [candidate for candidate in checked if candidate]
            lost |= {candidate.id for candidate, still_there in zip(found, checked, strict=True) if not still_there}
            if n is None or len(present) >= n or len(present) == len(found):
                break
            if len(lost) > _MANY_LOST:
                lost |= {name for name in catalogue.entries if self._stamp(self.prefix + name) is None}
        reasons = dict.fromkeys(catalogue.dropped(), DROPPED) | dict.fromkeys(lost, GONE)
        if reasons and not present and where == Filter():
            raise OutOfDateError(
                f"None of the files that were scanned in {os.path.dirname(self.prefix)} can be searched now. "
                "If the folder was renamed or unplugged, open it where it is; otherwise scan again."
            )
        return present[:n], [Skipped(*pair) for pair in sorted(reasons.items())]

    def _checked(self, catalogue: Catalogue, candidate: CandidateRef) -> CandidateRef | None:
        """None if the file has gone since the scan. If it has changed, it loses what was known of its old content."""
        stamp = self._stamp(candidate.source)
        if stamp is None:
            return None
        is_unchanged = stamp == catalogue.entries[candidate.id].stamp
        return candidate if is_unchanged else replace(candidate, digest=None, kind=None, times=())

    def _stamp(self, path: str) -> str | None:
        """The file's stamp now. None if it is gone, or has become a link that this library does not follow."""
        if self.follow_links or os.path.realpath(path).startswith(self.prefix):
            return read_stamp(path)
        return None
