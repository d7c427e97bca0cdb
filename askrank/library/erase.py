"""Erase what is stored about files, from every encoder's index and from the cache. Everything here blocks.

A content goes as soon as no file that any index knows still holds it.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from askrank.library.disks import is_stale
from askrank.library.store import Store, index_folders
from askrank.media.folders import is_within, walk
from askrank.media.sources import digest
from askrank.storage.cache import Cache
from askrank.values.errors import InputError, MediaError, StoreError


@dataclass(frozen=True)
class Forgotten:
    """What `forget` did."""

    files: int = 0
    """How many files' names were erased."""
    shared: int = 0
    """How many contents keep their vectors and descriptions, since another indexed folder holds a copy."""


def forget(folder: str | os.PathLike[str]) -> Forgotten:
    """Erase all that is stored about a folder, whether or not it still exists. No model is loaded."""
    given = os.path.abspath(os.path.expanduser(folder))
    real = os.path.realpath(os.path.expanduser(folder))
    if not os.fspath(folder) or os.path.isfile(real):
        raise InputError(f"{os.fspath(folder)!r} is not a folder. Name the folder that is to be forgotten.")
    stores, errors = _open(index_folders())
    inside = [
        file for store in stores for file in store.files() if is_within(file.path, given) or is_within(file.path, real)
    ]
    digests = {file.digest for file in inside} | set(_unindexed_digests(real, {file.stamp for file in inside}))
    # Another library may have reached the same files through a link.
    copies = {file.path for store in stores for file in store.files(digests)} - {file.path for file in inside}
    paths = {file.path for file in inside} | {path for path in copies if is_within(os.path.realpath(path), real)}
    for store in stores:
        store.remove(paths)
    shared = _erase(digests, stores, Cache(0))
    if errors:
        raise StoreError(f"Erasing is unfinished. {errors[0]}")
    return Forgotten(len(paths), len(shared))


def tidy(store: Store, cache: Cache) -> list[str]:
    """Erase the contents that this index no longer has a file for. Returns a note on each index that was left out."""
    if not store.orphans():
        store.tidy()
        return []
    others, errors = _open([folder for folder in index_folders() if folder != store.folder])
    _erase((), [store, *others], cache)
    return [f"Deleted files may remain in another index. {error}" for error in errors]


def _erase(digests: Collection[str], stores: Sequence[Store], cache: Cache) -> set[str]:
    """Erase these contents and every store's orphans, except those that a file still holds, which are returned.

    The stores' orphans go last, so after a crash they show what is left to do.
    """
    digests = set(digests).union(*(store.orphans() for store in stores))
    holders = [store.files(digests) for store in stores]
    held = {file.digest for files in holders for file in files if not is_stale(file)}
    cache.forget(digests - held)
    for store, files in zip(stores, holders, strict=True):
        store.remove([file.path for file in files if file.digest not in held])
    for store in stores:
        store.tidy(digests)
    return held


def _open(folders: Sequence[Path]) -> tuple[list[Store], list[StoreError]]:
    """Open the indexes that can be used, and say why each of the others cannot."""
    stores, errors = [], []
    for folder in folders:
        try:
            stores.append(Store.at(folder))
        except StoreError as error:
            errors.append(error)
    return stores, errors


def _unindexed_digests(folder: str, indexed_stamps: set[str]) -> Iterator[str]:
    """Hash the files that no index knows as they are now. `rerank` may have left something of them in the cache."""
    files = walk(Path(folder)).files if os.path.isdir(folder) else {}
    for name, stamp in files.items():
        if stamp not in indexed_stamps:
            with suppress(MediaError):
                yield digest(os.path.join(folder, name))
