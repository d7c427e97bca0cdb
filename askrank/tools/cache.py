"""The cache of model outputs: vision features and replies, in SQLite, bounded in size."""

import hashlib
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TypeVar

from askrank.values.errors import StoreError
from askrank.values.settings import home

Out = TypeVar("Out")

VERSION = 1
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, digest TEXT, used REAL, checksum INTEGER, value BLOB);
CREATE INDEX IF NOT EXISTS by_digest ON entries (digest);
CREATE INDEX IF NOT EXISTS by_use ON entries (used);
PRAGMA user_version = {VERSION};
"""
_DAY = 86_400


def key_of(*parts: object) -> str:
    """A key from everything that an output depends on."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class Cache:
    """Every method blocks. Threads and processes may share the file. A size of 0 turns the cache off."""

    def __init__(self, gigabytes: float) -> None:
        self._most = gigabytes * 1e9
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self.path: Path = home() / "cache.sqlite"

    def get(self, key: str) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        """None for an entry that is missing or damaged."""

        def read(db: sqlite3.Connection, key: str) -> bytes | None:
            row = db.execute("SELECT CAST(value AS BLOB), checksum, used FROM entries WHERE key = ?", [key]).fetchone()
            if not row or zlib.crc32(row[0] or b"") != row[1]:
                return None
            if row[2] < time.time() - _DAY:  # so that most reads write nothing
                db.execute("UPDATE entries SET used = ? WHERE key = ?", [time.time(), key])
            return bytes(row[0])

        return self._use(lambda db: [read(db, key) for key in keys]) if self._most else [None] * len(keys)

    def put(self, key: str, value: bytes, digest: str = "") -> None:
        self.put_many({key: value}, digest)

    def put_many(self, values: dict[str, bytes], digest: str = "") -> None:
        """Keep values that were made from the content with this `digest`, and drop the oldest if there is no room."""

        def write(db: sqlite3.Connection) -> None:
            rows = [(key, digest, time.time(), zlib.crc32(value), value) for key, value in values.items()]
            db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", rows)
            oldest = "DELETE FROM entries WHERE key IN (SELECT key FROM entries ORDER BY used LIMIT 8)"
            while _bytes(db) > self._most and db.execute(oldest).rowcount:
                pass

        if self._most:
            self._use(write)

    def forget(self, digests: Collection[str]) -> None:
        """Erase everything that was made from these contents."""
        if digests:
            self._use(lambda db: db.executemany("DELETE FROM entries WHERE digest = ?", [[d] for d in digests]))
            self._use(lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)"))

    def usage(self) -> tuple[int, int]:
        """Entries and bytes."""
        return self._use(lambda db: (db.execute("SELECT count(*) FROM entries").fetchone()[0], _bytes(db)))

    def clear(self) -> None:
        self._use(lambda db: db.executescript("DELETE FROM entries; VACUUM; PRAGMA wal_checkpoint(TRUNCATE);"))

    def _use(self, work: Callable[[sqlite3.Connection], Out], *, mended: bool = False) -> Out:
        try:
            with self._lock:
                self._db = self._db or self._connect()
                with self._db:
                    return work(self._db)
        except (sqlite3.DatabaseError, OSError) as error:
            damaged = getattr(error, "sqlite_errorcode", 0) & 255 in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
            if mended or not damaged:
                raise StoreError(
                    f"Cannot use the cache at {self.path}: {error}. Free some space, or set ASKRANK_HOME."
                ) from error
        with self._lock:
            self._db = None
            for file in self.path.parent.glob(f"{self.path.name}*"):
                file.unlink(missing_ok=True)
        return self._use(work, mended=True)

    def _connect(self) -> sqlite3.Connection:
        if not self.path.exists():
            os.close(os.open(self.path, os.O_CREAT, 0o600))
        db = sqlite3.connect(self.path, timeout=60, check_same_thread=False)
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise StoreError(f"{self.path} was written by a newer askrank. Upgrade, or set ASKRANK_HOME.")
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;")
        if not version:
            db.executescript(_SCHEMA)
        return db


def _bytes(db: sqlite3.Connection) -> int:
    pages, free, size = (db.execute(f"PRAGMA {n}").fetchone()[0] for n in ("page_count", "freelist_count", "page_size"))
    return int((pages - free) * size)
