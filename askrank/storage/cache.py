"""The cache of model outputs: vision features and replies, in SQLite, bounded in size.

It uses a rollback journal and holds no connection between calls, so that a home on a network file system works.
"""

import hashlib
import logging
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from askrank.values.errors import StoreError
from askrank.values.settings import home

Out = TypeVar("Out")

VERSION = 2
# A reply is a JSON object. Features, embeddings and the rest are arrays, which cost far less to make again.
_IS_REPLY = """substr(CAST(value AS BLOB), 1, 2) IS x'7b22'"""
# This makes a new file, and also migrates one of version 1, which had a write-ahead log and evicted by age alone.
_SCHEMA = f"""
PRAGMA journal_mode = DELETE;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, digest TEXT, used REAL, checksum INTEGER, value BLOB);
CREATE INDEX IF NOT EXISTS by_digest ON entries (digest);
DROP INDEX IF EXISTS by_use;
CREATE INDEX IF NOT EXISTS by_cost ON entries (({_IS_REPLY}), used);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_EVICT = f"DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries WHERE ({_IS_REPLY}) = ? ORDER BY used LIMIT 8)"
_ERASED_AT_ONCE = 16
"""Contents in one transaction. Its journal needs as much free disk as they take up."""
_DAY = 86_400
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_ADVICE = {
    sqlite3.SQLITE_FULL: "Free some space, or run `askrank cache --clear`.",
    sqlite3.SQLITE_BUSY: "Another program is holding it. Try again when that has ended.",
}

_log = logging.getLogger("askrank")
_lock = threading.Lock()
"""Threads take turns here, since SQLite would make them sleep and try again."""


class _UnavailableError(StoreError):
    """The file cannot be read or written now. A search goes on without it."""


def key_of(*parts: object) -> str:
    """A key from everything that an output depends on."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class Cache:
    """Every method blocks. Threads, processes and machines may share the file. A size of 0 turns the cache off.

    If the file cannot be used, reading finds nothing and writing keeps nothing, with one warning. Erasing raises.
    """

    def __init__(self, gigabytes: float) -> None:
        self._max_bytes = gigabytes * 1e9
        self.path: Path = home() / "cache.sqlite"
        self.last_error: StoreError | None = None
        """Why a read or a write was last passed over."""

    def get(self, key: str) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        """Each key's value, or None if it is missing or damaged."""
        if self._max_bytes:
            with self._optional():
                return self._use(lambda db: [_read(db, key) for key in keys])
        return [None] * len(keys)

    def put(self, key: str, value: bytes, digest: str = "") -> None:
        self.put_many({key: value}, digest)

    def put_many(self, values: dict[str, bytes], digest: str = "") -> None:
        """Keep values that were made from the content with this `digest`.

        To make room, arrays are evicted before any reply is, and of each kind the least recently used first.
        """

        def write(db: sqlite3.Connection) -> None:
            for key, value in values.items():
                if len(value) < self._max_bytes:  # a value that could never stay must not push the others out
                    row = (key, digest, time.time(), zlib.crc32(value), value)
                    db.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", row)
            for is_reply in (False, True):
                while _bytes(db) > self._max_bytes and db.execute(_EVICT, [is_reply]).rowcount:
                    db.commit()

        if self._max_bytes:
            with self._optional():
                self._use(write)

    def forget(self, digests: Collection[str]) -> None:
        """Erase everything that was made from these contents."""
        if digests:
            self._use(partial(_erase, digests=digests))

    def usage(self) -> tuple[int, int]:
        """Count the entries and their bytes."""
        if not self.path.exists():
            return 0, 0
        return self._use(lambda db: (db.execute("SELECT count(*) FROM entries").fetchone()[0], _bytes(db)))

    def clear(self) -> None:
        """Erase everything by deleting the file, which needs no free disk."""
        with _lock, self._explained():
            with suppress(sqlite3.DatabaseError), closing(self._connect()) as db:
                self._version(db)
            self._delete()

    def _use(self, work: Callable[[sqlite3.Connection], Out]) -> Out:
        """Run `work` in a transaction. A damaged file is replaced with an empty one."""
        with _lock, self._explained():
            try:
                return self._transact(work)
            except sqlite3.DatabaseError as error:
                if _code(error) not in _DAMAGED:
                    raise
            self._delete()
            return self._transact(work)

    def _transact(self, work: Callable[[sqlite3.Connection], Out]) -> Out:
        with closing(self._connect()) as db, db:
            version = self._version(db)
            db.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;")
            if version < VERSION:
                db.executescript(_SCHEMA)
            return work(db)

    def _connect(self) -> sqlite3.Connection:
        if not self.path.exists():
            self.path.touch(0o600)
        return sqlite3.connect(self.path, timeout=60)

    def _version(self, db: sqlite3.Connection) -> int:
        """The file's format. A newer one is refused."""
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise StoreError(f"{self.path} was written by a newer askrank. Upgrade, or set ASKRANK_HOME.")
        return version

    def _delete(self) -> None:
        for ending in ("", "-journal", "-wal", "-shm"):
            Path(f"{self.path}{ending}").unlink(missing_ok=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            advice = _ADVICE.get(_code(error), "Set ASKRANK_HOME to a folder that can be written.")
            raise _UnavailableError(f"Cannot use the cache at {self.path}: {error}. {advice}") from error

    @contextmanager
    def _optional(self) -> Iterator[None]:
        try:
            yield
        except _UnavailableError as error:
            if self.last_error is None:
                _log.warning("%s Until then, the models' outputs are not kept.", error)
            self.last_error = error


def _read(db: sqlite3.Connection, key: str) -> bytes | None:
    row = db.execute("SELECT CAST(value AS BLOB), checksum, used FROM entries WHERE key = ?", [key]).fetchone()
    if not row:
        return None
    value, checksum, used = row
    if zlib.crc32(value or b"") != checksum:
        return None
    if not isinstance(used, float) or used < time.time() - _DAY:  # most reads write nothing
        with suppress(sqlite3.OperationalError), db:  # a full or read-only disk can still be read
            db.execute("UPDATE entries SET used = ? WHERE key = ?", [time.time(), key])
    return bytes(value)


def _erase(db: sqlite3.Connection, digests: Collection[str]) -> None:
    for number, digest in enumerate(digests, 1):
        db.execute("DELETE FROM entries WHERE digest = ?", [digest])
        if number % _ERASED_AT_ONCE == 0:
            db.commit()


def _bytes(db: sqlite3.Connection) -> int:
    """The size of the pages that are in use."""
    pages, free, size = (db.execute(f"PRAGMA {n}").fetchone()[0] for n in ("page_count", "freelist_count", "page_size"))
    return int((pages - free) * size)


def _code(error: Exception) -> int:
    """SQLite's primary result code, or 0 for any other error."""
    code: int = getattr(error, "sqlite_errorcode", 0)
    return code & 255
