"""The cache of model outputs: vision features and replies, in SQLite, bounded in size."""

import hashlib
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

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
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def key_of(*parts: object) -> str:
    """A key from everything that an output depends on."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class Cache:
    """Every method blocks. Threads and processes may share the file. A size of 0 turns the cache off."""

    def __init__(self, gigabytes: float) -> None:
        self._most = gigabytes * 1e9
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self.path: Path = home() / "cache.sqlite"

    def get(self, key: str) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        """None for an entry that is missing or damaged."""

        def read(db: sqlite3.Connection, key: str) -> bytes | None:
            row = db.execute("SELECT CAST(value AS BLOB), checksum, used FROM entries WHERE key = ?", [key]).fetchone()
            if not row or zlib.crc32(row[0] or b"") != row[1]:
                return None
            if not isinstance(row[2], float) or row[2] < time.time() - _DAY:  # most reads write nothing
                db.execute("UPDATE entries SET used = ? WHERE key = ?", [time.time(), key])
            return bytes(row[0])

        return self._use(lambda db: [read(db, key) for key in keys]) if self._most else [None] * len(keys)

    def put(self, key: str, value: bytes, digest: str = "") -> None:
        self.put_many({key: value}, digest)

    def put_many(self, values: dict[str, bytes], digest: str = "") -> None:
        """Keep values that were made from the content with this `digest`, and drop the oldest if there is no room."""

        def write(db: sqlite3.Connection) -> None:
            # A value that could never stay must not push the others out.
            rows = [(key, digest, time.time(), zlib.crc32(v), v) for key, v in values.items() if len(v) < self._most]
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
            self._empty_log()

    def usage(self) -> tuple[int, int]:
        """Entries and bytes."""
        return self._use(lambda db: (db.execute("SELECT count(*) FROM entries").fetchone()[0], _bytes(db)))

    def clear(self) -> None:
        self._use(lambda db: db.executescript("DELETE FROM entries; VACUUM;"))
        self._empty_log()

    def _empty_log(self) -> None:
        """Deleted bytes stay in the write-ahead log until then."""
        if self._use(lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]):
            raise StoreError(f"Another program is reading {self.path}, so erasing is unfinished. Try again.")

    def _use(self, work: Callable[[sqlite3.Connection], Out]) -> Out:
        try:
            with self._lock:
                try:
                    return self._transact(work)
                except sqlite3.DatabaseError as error:
                    if getattr(error, "sqlite_errorcode", 0) & 255 not in _DAMAGED:
                        raise
                self._discard()
                return self._transact(work)
        except (sqlite3.DatabaseError, OSError) as error:
            raise StoreError(
                f"Cannot use the cache at {self.path}: {error}. Free some space, or set ASKRANK_HOME."
            ) from error

    def _transact(self, work: Callable[[sqlite3.Connection], Out]) -> Out:
        if not self._db or self._replaced():
            self._close()
            self._db = self._connect()
        with self._db:
            return work(self._db)

    def _replaced(self) -> bool:
        """Whether somebody else has deleted the file that is open here, as they would a damaged one."""
        with suppress(FileNotFoundError):
            return self.path.stat().st_ino != self._inode
        return True

    def _discard(self) -> None:
        with self._turn():
            ours = not self._replaced()
            self._close()
            for ending in ("-wal", "-shm", "") if ours else ():
                Path(f"{self.path}{ending}").unlink(missing_ok=True)

    def _close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _turn(self) -> FileLock:
        """SQLite does not wait for another process that is setting up the same file."""
        return FileLock(self.path.with_suffix(".lock"), mode=0o600)

    def _connect(self) -> sqlite3.Connection:
        with self._turn(), ExitStack() as unfinished:
            if not self.path.exists():
                self.path.touch(0o600)
            self._inode = self.path.stat().st_ino
            db = sqlite3.connect(self.path, timeout=60, check_same_thread=False)
            unfinished.callback(db.close)
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise StoreError(f"{self.path} was written by a newer askrank. Upgrade, or set ASKRANK_HOME.")
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;")
            if not version:
                db.executescript(_SCHEMA)
            unfinished.pop_all()
        return db


def _bytes(db: sqlite3.Connection) -> int:
    pages, free, size = (db.execute(f"PRAGMA {n}").fetchone()[0] for n in ("page_count", "freelist_count", "page_size"))
    return int((pages - free) * size)
