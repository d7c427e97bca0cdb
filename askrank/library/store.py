"""One encoder's index in LanceDB, shared by every folder: `files` maps paths to contents, `spans` contents to vectors.

Everything here blocks. A lock file lets one process or thread in at a time, for one short step.
"""

import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock
from numpy.typing import NDArray

from askrank.inference.embedding import Embedded
from askrank.library import checksums
from askrank.library.codes import pack
from askrank.library.failures import explained
from askrank.tools.protocols import Vectors
from askrank.values.errors import StoreError
from askrank.values.saving import write_whole
from askrank.values.settings import home

FORMAT = 2

_RAW = {"lance-encoding:compression": "none"}
_SCHEMAS = {
    # Paths are bytes, as they are on disk, and never pass through a filter's text.
    "files": pa.schema({"path": pa.binary(), "stamp": pa.string(), "digest": pa.string(), "mount": pa.binary()}),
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


class Entry(NamedTuple):
    """What a library knows of one of its files."""

    stamp: str
    digest: str


class File(NamedTuple):
    path: str
    stamp: str
    digest: str
    mount: str
    """Where the disk that holds it was mounted."""


def index_folders() -> list[Path]:
    """The folder of every encoder's index."""
    return sorted(marker.parent for marker in home().glob("indexes/*/format.json"))


class Store:
    def __init__(self, key: str, folder: Path | None = None) -> None:
        """Open, migrate or make the index for `embedding_key`."""
        self.key = key
        with explained("askrank's folder"):
            self.folder = folder or home() / "indexes" / hashlib.sha256(key.encode()).hexdigest()[:16]
        # Present from before a change until what it made useless is gone, so that a crash cannot leave anything behind.
        self._untidy = self.folder / "untidy"
        with explained(self.folder):
            if _read_format(self.folder).version < FORMAT:
                self._set_up()

    @classmethod
    def at(cls, folder: Path) -> Self:
        """Open the index in one of `index_folders`, whatever its encoder, and check that it is whole."""
        with explained(folder):
            store = cls(_read_format(folder).key, folder)
        with store._tables(*_SCHEMAS):
            return store

    def entries(self, prefix: str) -> dict[str, Entry]:
        """The files whose paths begin with `prefix`, by the rest of their paths."""
        head = os.fsencode(prefix)
        with self._tables("files") as (files,):
            rows = _read(files, "path", "stamp", "digest")
        rows = rows.filter(pc.starts_with(rows["path"], head))
        ids = _decoded(pc.binary_replace_slice(rows["path"], 0, len(head), b""))
        return dict(zip(ids, map(Entry, _list(rows["stamp"]), _list(rows["digest"])), strict=True))

    def files(self, digests: Collection[str] | None = None) -> list[File]:
        """The files that hold one of these contents, or else all files."""
        with self._tables("files") as (files,):
            rows = _read(files, *File._fields)
        if digests is not None:
            rows = rows.filter(pc.is_in(rows["digest"], _texts(digests)))
        return _as_files(rows)

    def known(self, digests: Collection[str]) -> set[str]:
        """Those of `digests` that have been encoded."""
        with self._tables("spans") as (spans,):
            return _known(spans, digests)

    def add(self, found: Sequence[File], encoded: Mapping[str, Sequence[Embedded]]) -> list[File]:
        """Record files and their contents' spans. Returns the files recorded, which are those whose content is held."""
        with self._changing("files", "spans") as (files, spans):
            # Another process may have added or dropped any of these contents meanwhile.
            known = _known(spans, {file.digest for file in found} | set(encoded))
            if rows := [_row(digest, span) for digest in encoded if digest not in known for span in encoded[digest]]:
                spans.add(pa.Table.from_pylist(rows, _SCHEMAS["spans"]))
            held = [file for file in found if file.digest in known or file.digest in encoded]
            _put(files, held)
            if len(files.list_versions()) > _VERSIONS_BETWEEN_COMPACTIONS:
                _compact(files, spans)
        return held

    def remove(self, paths: Collection[str]) -> None:
        """Drop these files' entries. Their bytes leave the disk at the next `tidy`."""
        if paths:
            with self._changing("files") as (files,):
                _delete(files, _rows_at(files, paths))

    def rename(self, new_paths: Mapping[str, str]) -> None:
        """Give entries new paths. One whose new path has an entry already is dropped."""
        if not new_paths:
            return
        with self._changing("files") as (files,):
            taken = set(_decoded(_rows_at(files, new_paths.values())["path"]))
            renamed = {new_paths[file.path]: file for file in _as_files(_rows_at(files, new_paths))}
            _put(files, [file._replace(path=path) for path, file in renamed.items() if path not in taken])
            _delete(files, _rows_at(files, new_paths))

    def orphans(self) -> set[str]:
        """The contents that no file has any more."""
        if not self._untidy.exists():
            return set()
        with self._tables("files", "spans") as (files, spans):
            return set(_list(_orphans(files, spans)["digest"]))

    def tidy(self, erased: Collection[str] = ()) -> None:
        """Drop those orphans that have been `erased` everywhere else, and clear away old versions."""
        if not self._untidy.exists():
            return
        with self._tables("files", "spans") as (files, spans):
            self._untidy.touch()
            orphans = _orphans(files, spans)
            dropped = orphans.filter(pc.is_in(orphans["digest"], _texts(erased)))
            _delete(spans, dropped)
            _compact(files, spans)
            self._record(*_SCHEMAS)
            if len(dropped) == len(orphans):
                self._untidy.unlink()

    @contextmanager
    def spans_of(self, digests: Collection[str]) -> Iterator["Spans"]:
        """No other process changes the store within the block."""
        with self._tables("spans") as (spans,):
            yield Spans(self.folder, spans, digests)

    @contextmanager
    def _tables(self, *names: str) -> Iterator[list[Any]]:
        """Lock the store, and open these tables once they are found whole."""
        with explained(self.folder), FileLock(self.folder / "lock"):
            for name in names:
                checksums.verify(self.folder / f"{name}.lance", settled=not self._untidy.exists())
            database = self._connect()
            yield [database.open_table(name) for name in names]

    @contextmanager
    def _changing(self, *names: str) -> Iterator[list[Any]]:
        with self._tables(*names) as tables:
            self._untidy.touch()
            yield tables
            self._record(*names)

    def _record(self, *names: str) -> None:
        for name in names:
            checksums.record(self.folder / f"{name}.lance")

    def _connect(self) -> Any:
        import lancedb  # It takes a second, which a program that only reranks need not spend.

        return lancedb.connect(self.folder)

    def _set_up(self) -> None:
        """Make the tables, or bring those of an older format up to date. If it is cut short, it can run again."""
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with FileLock(self.folder / "lock"):
            version = _read_format(self.folder).version
            if version == FORMAT:
                return
            if version == 1:
                self._untidy.touch()
                _migrate_to_stamps(self._connect())
            else:
                for name, schema in _SCHEMAS.items():
                    shutil.rmtree(self.folder / f"{name}.lance", ignore_errors=True)
                    self._connect().create_table(name, schema=schema)
            self._record(*_SCHEMAS)
            write_whole(self.folder / "format.json", json.dumps({"version": FORMAT, "key": self.key}).encode())


class _Format(NamedTuple):
    version: int
    """0 for an index that has not been made yet."""
    key: str


def _read_format(folder: Path) -> _Format:
    """Read format.json. An index from a newer askrank is refused."""
    marker = folder / "format.json"
    if not marker.exists():
        return _Format(0, "")
    match json.loads(marker.read_bytes()):
        case {"version": int(version)} if version > FORMAT:
            raise StoreError(
                f"The index in {folder} was made by a newer askrank, and has been left as it is. "
                "Upgrade askrank, or set ASKRANK_HOME to another folder."
            )
        case {"version": int(version), "key": str(key)} if version > 0:
            return _Format(version, key)
    raise ValueError("format.json does not hold a version and a key")


def _migrate_to_stamps(database: Any) -> None:
    """Make half a stamp of version 1's size and date. It matches no file's, so the next scan hashes each file again."""
    rows = database.open_table("files").to_arrow()
    if "stamp" not in rows.column_names:
        stamps = pc.binary_join_element_wise(rows["size"].cast(pa.string()), rows["mtime"].cast(pa.string()), " ")
        rows = pa.table([rows["path"], stamps, rows["digest"], rows["mount"]], schema=_SCHEMAS["files"])
        database.create_table("files", rows, schema=_SCHEMAS["files"], mode="overwrite")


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
        with explained(self._folder):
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


def _read(table: Any, *columns: str) -> pa.Table:
    query = table.search().select([column for column in columns if column != "_rowid"])
    return query.with_row_id("_rowid" in columns).limit(None).to_arrow()


def _list(column: pa.ChunkedArray) -> list[Any]:
    values: list[Any] = column.to_numpy().tolist()
    return values


def _texts(texts: Collection[str]) -> pa.Array:
    return pa.array(list(texts), pa.string())


def _paths(paths: Collection[str]) -> pa.Array:
    return pa.array([os.fsencode(path) for path in paths], pa.binary())


def _decoded(paths: pa.ChunkedArray) -> list[str]:
    # One decoding for all of them is several times quicker than one each.
    return os.fsdecode(b"\0".join(_list(paths))).split("\0") if len(paths) else []


def _as_files(rows: pa.Table) -> list[File]:
    return list(map(File, _decoded(rows["path"]), _list(rows["stamp"]), _list(rows["digest"]), _decoded(rows["mount"])))


def _rows_at(files: Any, paths: Collection[str]) -> pa.Table:
    rows = _read(files, *File._fields, "_rowid")
    return rows.filter(pc.is_in(rows["path"], _paths(paths)))


def _orphans(files: Any, spans: Any) -> pa.Table:
    rows, used = _read(spans, "digest", "_rowid"), _read(files, "digest")["digest"]
    return rows.filter(pc.invert(pc.is_in(rows["digest"], used)))


def _known(spans: Any, digests: Collection[str]) -> set[str]:
    held = _read(spans, "digest")["digest"]
    return set(_list(held.filter(pc.is_in(held, _texts(digests)))))


def _row(digest: str, span: Embedded) -> dict[str, Any]:
    code, step = pack(span.pooled)
    place = {"digest": digest, "start": span.start, "end": span.end, "times": span.times}
    return place | {"vectors": span.vectors.astype("<f4").tobytes(), "code": code, "step": step}


def _put(files: Any, found: Sequence[File]) -> None:
    if found:
        paths, stamps, digests, mounts = zip(*found, strict=True)
        rows = pa.table([_paths(paths), stamps, digests, _paths(mounts)], schema=_SCHEMAS["files"])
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
