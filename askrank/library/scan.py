"""Bring the index of a folder up to date."""

import asyncio
import os
import time
from collections.abc import Callable, Collection
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import cache, partial

from askrank.library.store import Entry, File, Store
from askrank.library.work import CHANGED, Mapper, encode, identify, status
from askrank.media.folders import Listing
from askrank.tools.embedding import Embedded
from askrank.values.candidate import Skipped

# A crash costs at most this much work.
COMMIT_SECONDS = 5.0
COMMIT_FILES = 4096


@dataclass(frozen=True)
class Scan:
    """What a scan did, in files."""

    added: int = 0
    """With a content that is new to the index."""
    moved: int = 0
    """New or changed, but with a content that was known: moved, renamed, copied or touched."""
    removed: int = 0
    unchanged: int = 0
    skipped: tuple[Skipped, ...] = ()


@dataclass
class Scanner:
    """One scan. Afterwards `entries` holds the listed files that are in the index."""

    store: Store
    prefix: str
    """The folder's real path, ending in a separator."""
    each: Mapper
    progress: Callable[[int, int], None]
    entries: dict[str, Entry] = field(default_factory=dict)
    _skipped: dict[str, str] = field(default_factory=dict)
    _added: int = 0
    _moved: int = 0
    _done: int = 0
    _total: int = 0

    async def run(self, listing: Listing, forget: Callable[[Collection[str]], object], chunk: int | None) -> Scan:
        """Files are hashed and then encoded `chunk` at a time, so that the second reading comes from memory."""
        fresh, former = await asyncio.to_thread(self._compare, listing)
        unchanged, self._total = len(self.entries), len(fresh)
        step = chunk or len(fresh) or 1
        for at in range(0, len(fresh), step):
            await self._index([self.prefix + name for name in fresh[at : at + step]])
        removed = await asyncio.to_thread(self._remove, former, set(fresh))
        await asyncio.to_thread(self.store.tidy, forget)
        skipped = tuple(Skipped(*pair) for pair in sorted((listing.unreadable | self._skipped).items()))
        return Scan(self._added, self._moved, removed, unchanged, skipped)

    def _compare(self, listing: Listing) -> tuple[list[str], dict[str, Entry]]:
        """Keep the entries that still hold. Returns the files to read, and the other entries."""
        entries = self.entries = self.store.entries(self.prefix)
        listed = listing.files.get
        former = {name: entry for name, entry in entries.items() if listed(name) != entry[:2]}
        for name in former:
            del entries[name]
        return sorted(listing.files.keys() - entries.keys()) if len(listing.files) > len(entries) else [], former

    async def _index(self, paths: list[str]) -> None:
        self._advance(0)
        copies: dict[str, list[File]] = {}
        async with aclosing(self.each(identify, paths)) as outcomes:
            async for path, file in outcomes:
                if isinstance(file, str):
                    self._skip([path], file)
                else:
                    copies.setdefault(file.digest, []).append(file)
        if known := await asyncio.to_thread(self.store.known, copies):
            for file in await self._commit([file for digest in known for file in copies.pop(digest)], {}):
                copies.setdefault(file.digest, []).append(file)
        while copies:
            await self._encode(copies)

    async def _encode(self, copies: dict[str, list[File]]) -> None:
        """Encode one file of each content. If that one has changed, its copies stay in `copies` for another round."""
        files: list[File] = []
        encoded: dict[str, list[Embedded]] = {}
        committed = time.monotonic()
        outcomes = self.each(partial(encode, key=self.store.key), [same[0] for same in copies.values()])
        try:
            async with aclosing(outcomes):
                async for file, spans in outcomes:
                    same = copies.pop(file.digest)
                    if spans == CHANGED:
                        self._skip([file.path], spans)
                        copies |= {file.digest: same[1:]} if same[1:] else {}
                    elif isinstance(spans, str):
                        self._skip([copy.path for copy in same], spans)
                    else:
                        files += same
                        encoded[file.digest] = spans
                        self._advance(len(same))
                    if files and (len(files) >= COMMIT_FILES or time.monotonic() - committed >= COMMIT_SECONDS):
                        batch, files, encoded = (files, encoded), [], {}
                        await self._commit(*batch)
                        committed = time.monotonic()
        finally:
            if files:
                await self._commit(files, encoded)

    async def _commit(self, files: list[File], encoded: dict[str, list[Embedded]]) -> list[File]:
        """Returns the files whose content another process has dropped meanwhile."""
        held = await asyncio.to_thread(self.store.add, files, encoded)
        self.entries |= {file.path[len(self.prefix) :]: (file.size, file.mtime, file.digest) for file in held}
        if encoded:
            self._added += len(held)
        else:
            self._moved += len(held)
            self._advance(len(held))
        return list(set(files) - set(held))

    def _remove(self, former: dict[str, Entry], fresh: set[str]) -> int:
        """Drop the entries of files that are gone or spoilt. One that is only out of sight stays."""
        left = {self.prefix + name: name for name in former if name not in self.entries}
        missing = [path for path in left if _missing(path)]
        if missing and not _empty(self.prefix):
            unplugged = cache(lambda mount: not os.path.ismount(mount) and _empty(mount))
            gone = [path for path, mount in self.store.mounts(missing).items() if not unplugged(mount)]
        else:
            gone = []
        spoilt = [path for path, name in left.items() if name in fresh and status(path) not in (None, former[name][:2])]
        if gone or spoilt:
            self.store.remove(gone + spoilt)
        # The old name of a file that moved is no removal.
        kept = {entry[2] for name in fresh if (entry := self.entries.get(name))} if gone else set()
        return len(spoilt) + sum(former[left[path]][2] not in kept for path in gone)

    def _skip(self, paths: list[str], reason: str) -> None:
        self._skipped |= {path[len(self.prefix) :]: reason for path in paths}
        self._advance(len(paths))

    def _advance(self, files: int) -> None:
        self._done += files
        self.progress(self._done, self._total)


def _missing(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _empty(folder: str) -> bool:
    """As a mount point is without its disk: empty, or not there."""
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError:
        return True
