"""One encoder's index in LanceDB, shared by every folder: `files` maps paths to contents, `spans` contents to vectors.

Everything here blocks. A lock file lets one process or thread in at a time, for one short step.
"""

import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock
from numpy.typing import NDArray

from askrank.library.codes import pack
from askrank.tools.embedding import Embedded
from askrank.tools.protocols import Vectors
from askrank.values.errors import StoreError
from askrank.values.saving import write_whole
from askrank.values.settings import home

FORMAT = 1

_RAW = {"lance-encoding:compression": "none"}
_SCHEMAS = {
    # Paths are bytes, as they are on disk, and never pass through a filter's text.
    "files": pa.schema(
        {"path": pa.binary(), "size": pa.int64(), "mtime": pa.int64(), "digest": pa.string(), "mount": pa.binary()}
    ),
    "spans": pa.schema(
        [
            ("digest", pa.string()),
            ("start", pa.float64()),
            ("end", pa.float64()),
            ("times", pa.list_(pa.float64())),
            pa.field("vectors", pa.large_binary(), metadata=_RAW),
            pa.field("code", pa.large_binary(), metadata=_RAW),
            ("step", pa.float32()),
        ]
    ),
}
# Deleting a row rewrites its fragment, so that it really leaves the disk. Small fragments keep that quick.
_COMPACTION = {"target_rows_per_fragment": 16_384, "materialize_deletions_threshold": 0.0}
_VERSIONS_BETWEEN_COMPACTIONS = 64
_LOOKUP = 4096

Entry: TypeAlias = tuple[int, int, str]
"""A file's size, its modification time in nanoseconds, and the digest of its content."""


class File(NamedTuple):
    path: str
    size: int
    mtime: int
    digest: str
    mount: str
    """Where the disk that holds it was mounted."""


class Store:
    def __init__(self, key: str) -> None:
        """Open or make the index for `embedding_key`."""
        self.key = key
        with _explained("askrank's folder"):
            self.folder = home() / "indexes" / hashlib.sha256(key.encode()).hexdigest()[:16]
        # Present from before a change until what it made useless is gone, so that a crash cannot leave anything behind.
        self._untidy = self.folder / "untidy"
        with _explained(self.folder):
            if not self._exists():
                self._create(key)

    def entries(self, prefix: str) -> dict[str, Entry]:
        """The files whose paths begin with `prefix`, by the rest of their paths."""
        head = os.fsencode(prefix)
        with self._tables("files") as (files,):
            rows = _read(files, "path", "size", "mtime", "digest")
        rows = rows.filter(pc.starts_with(rows["path"], head))
        # One decoding for all of them is several times quicker than one each.
        ids = os.fsdecode(b"\0".join(_list(pc.binary_replace_slice(rows["path"], 0, len(head), b"")))).split("\0")
        entries = zip(_list(rows["size"]), _list(rows["mtime"]), _list(rows["digest"]), strict=True)
        return dict(zip(ids, entries, strict=True)) if len(rows) else {}

    def mounts(self, paths: Sequence[str]) -> dict[str, str]:
        with self._tables("files") as (files,):
            rows = _read(files, "path", "mount")
        rows = rows.filter(pc.is_in(rows["path"], _paths(paths)))
        return {os.fsdecode(row["path"]): os.fsdecode(row["mount"]) for row in rows.to_pylist()}

    def known(self, digests: Collection[str]) -> set[str]:
        """Those of `digests` that have been encoded."""
        with self._tables("spans") as (spans,):
            return _known(spans, digests)

    def add(self, found: Sequence[File], encoded: Mapping[str, Sequence[Embedded]]) -> list[File]:
        """Record files and their contents' spans. Returns the files recorded, which are those whose content is held."""
        with self._tables("files", "spans") as (files, spans):
            self._untidy.touch()
            # Another process may have added or dropped any of these contents meanwhile.
            known = _known(spans, {file.digest for file in found} | set(encoded))
            if rows := [_row(digest, span) for digest in encoded if digest not in known for span in encoded[digest]]:
                spans.add(pa.Table.from_pylist(rows, _SCHEMAS["spans"]))
            if held := [file for file in found if file.digest in known or file.digest in encoded]:
                paths, sizes, mtimes, digests, mounts = zip(*held, strict=True)
                _put(files, pa.table([_paths(paths), sizes, mtimes, digests, _paths(mounts)], schema=_SCHEMAS["files"]))
            if len(files.list_versions()) > _VERSIONS_BETWEEN_COMPACTIONS:
                _compact(files, spans)
        return held

    def remove(self, paths: Sequence[str]) -> None:
        with self._tables("files") as (files,):
            self._untidy.touch()
            rows = _read(files, "path", "_rowid")
            _delete(files, rows.filter(pc.is_in(rows["path"], _paths(paths))))

    def tidy(self, forget: Callable[[Collection[str]], object]) -> None:
        """Drop the contents that no file has any more, tell `forget` of them first, and clear away old versions."""
        if not self._untidy.exists():
            return
        with self._tables("files", "spans") as (files, spans):
            rows, used = _read(spans, "digest", "_rowid"), _read(files, "digest")["digest"]
            if orphans := rows.filter(pc.invert(pc.is_in(rows["digest"], used))):
                forget(set(_list(orphans["digest"])))
                _delete(spans, orphans)
            _compact(files, spans)
            self._untidy.unlink(missing_ok=True)

    @contextmanager
    def spans_of(self, digests: Collection[str]) -> Iterator["Spans"]:
        """No other process changes the store within the block."""
        with self._tables("spans") as (spans,):
            yield Spans(self.folder, spans, digests)

    @contextmanager
    def _tables(self, *names: str) -> Iterator[list[Any]]:
        with _explained(self.folder), FileLock(self.folder / "lock"):
            database = self._connect()
            yield [database.open_table(name) for name in names]

    def _connect(self) -> Any:
        import lancedb  # It takes a second, which a program that only reranks need not spend.

        return lancedb.connect(self.folder)

    def _exists(self) -> bool:
        if not (marker := self.folder / "format.json").exists():
            return False
        if json.loads(marker.read_bytes())["version"] > FORMAT:
            raise StoreError(
                f"The index in {self.folder} was made by a newer askrank, and has been left as it is. "
                "Upgrade askrank, or set ASKRANK_HOME to another folder."
            )
        return True

    def _create(self, key: str) -> None:
        self.folder.parent.mkdir(mode=0o700, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with FileLock(self.folder / "lock"):
            if self._exists():
                return
            for name, schema in _SCHEMAS.items():
                shutil.rmtree(self.folder / f"{name}.lance", ignore_errors=True)
                self._connect().create_table(name, schema=schema)
            write_whole(self.folder / "format.json", json.dumps({"version": FORMAT, "key": key}).encode())


class Spans:
    """Some contents' spans, numbered from 0, in one version of the store. A later `tidy` makes it raise StoreError."""

    def __init__(self, folder: Path, table: Any, digests: Collection[str]) -> None:
        self._folder, self._table = folder, table
        rows = _read(table, "digest", "_rowid").sort_by("_rowid")
        places = pc.index_in(rows["digest"], pa.array(digests, pa.string()))
        self._ids = rows["_rowid"].filter(places.is_valid()).to_numpy()
        self.contents: NDArray[np.int32] = places.drop_null().to_numpy()
        """For each span, the place of its content in `digests`."""

    def read(self, numbers: NDArray[np.intp]) -> list[Embedded]:
        wanted, found = self._ids[numbers].tolist(), {}
        with _explained(self._folder):
            for at in range(0, len(wanted), _LOOKUP):
                query = self._table.take_row_ids(wanted[at : at + _LOOKUP], with_row_id=True)
                for row in query.select(["start", "end", "times", "vectors"]).to_arrow().to_pylist():
                    vectors = np.frombuffer(row["vectors"], "<f4").reshape(len(row["times"]) or 1, -1)
                    found[row["_rowid"]] = Embedded(row["start"], row["end"], tuple(row["times"]), vectors)
            return [found[row_id] for row_id in wanted]

    def codes(self) -> tuple[NDArray[np.int8], Vectors]:
        """Every span's code and step."""
        width = len(self._table.search().select(["code"]).limit(1).to_arrow()["code"][0].as_py())
        codes, steps = np.empty((len(self._ids), width), np.int8), np.empty(len(self._ids), np.float32)
        for batch in self._table.search().select(["code", "step"]).with_row_id(True).limit(None).to_batches(8192):
            ids = batch["_rowid"].to_numpy()
            places = np.searchsorted(self._ids, ids).clip(max=len(self._ids) - 1)
            ours = self._ids[places] == ids
            column = batch["code"].cast(pa.binary(width))
            rows = np.frombuffer(column.buffers()[1], np.int8, len(ids) * width, column.offset * width)
            codes[places[ours]] = rows.reshape(-1, width)[ours]
            steps[places[ours]] = batch["step"].to_numpy()[ours]
        return codes, steps


@contextmanager
def _explained(place: Path | str) -> Iterator[None]:
    try:
        yield
    # LanceDB raises a different one of these for each kind of fault.
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        raise StoreError(
            f"Cannot use the index in {place}: {str(error).partition(', location:')[0].rstrip('.')}. "
            "If the disk is full, make room and run again: what was indexed is kept. "
            "If the index is damaged, delete its folder, and it is made afresh."
        ) from error


def _read(table: Any, *columns: str) -> pa.Table:
    query = table.search().select([column for column in columns if column != "_rowid"])
    return query.with_row_id("_rowid" in columns).limit(None).to_arrow()


def _list(column: pa.ChunkedArray) -> list[Any]:
    values: list[Any] = column.to_numpy().tolist()
    return values


def _paths(paths: Sequence[str]) -> pa.Array:
    return pa.array([os.fsencode(path) for path in paths], pa.binary())


def _known(spans: Any, digests: Collection[str]) -> set[str]:
    held = _read(spans, "digest")["digest"]
    return set(_list(held.filter(pc.is_in(held, pa.array(list(digests), pa.string())))))


def _row(digest: str, span: Embedded) -> dict[str, Any]:
    code, step = pack(span.pooled)
    place = {"digest": digest, "start": span.start, "end": span.end, "times": span.times}
    return place | {"vectors": span.vectors.astype("<f4").tobytes(), "code": code, "step": step}


def _put(files: Any, rows: pa.Table) -> None:
    files.merge_insert("path").when_matched_update_all().when_not_matched_insert_all().execute(rows)


def _delete(table: Any, rows: pa.Table) -> None:
    """In one step, so that a content never keeps some of its spans."""
    if rows:
        table.delete(f"_rowid IN ({','.join(map(str, _list(rows['_rowid'])))})")


def _compact(*tables: Any) -> None:
    # It warns that readers of older versions will fail. Ours then read the store again.
    warnings.filterwarnings("ignore", r"optimize\(cleanup_older_than=0\)", module=__name__)
    for table in tables:
        # Only the lock's holder writes, so any file that the newest version does not use is left from a crash.
        table.optimize(cleanup_older_than=timedelta(0), delete_unverified=True, compaction_options=_COMPACTION)
