"""Tell what became of a file that is not where it was: deleted, on an unplugged disk, or in a renamed folder."""

import os
import sys
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from askrank.library.store import File, Store
from askrank.media.folders import is_within
from askrank.media.sources import digest
from askrank.media.stamps import read_stamp
from askrank.values.errors import MediaError


def mount_of(path: str, device: int) -> str:
    """Find where the disk that holds the file is mounted."""
    folder = os.path.dirname(os.path.realpath(path))
    while folder != os.path.dirname(folder) and not _is_mount(folder, device):
        folder = os.path.dirname(folder)
    return folder


def is_stale(file: File) -> bool:
    """Whether the file is certainly deleted, or holds something else now. One that is only out of sight is not."""
    if is_missing(file.path):
        return not _is_unplugged(file.mount)
    try:
        return read_stamp(file.path) != file.stamp and digest(file.path) != file.digest
    except MediaError:
        return False


def is_missing(path: str) -> bool:
    """Whether there is nothing at this path. Behind a folder that cannot be read, there may be."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def is_empty(folder: str) -> bool:
    """Whether it is as a mount point is without its disk: empty, or not there."""
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError:
        return True


def _is_unplugged(mount: str) -> bool:
    # On Windows, a drive letter counts as a mount point even when it has no disk.
    mounted = os.path.exists(mount) and os.path.ismount(mount)
    return not mounted and is_empty(mount)


@lru_cache(maxsize=4096)
def _is_mount(folder: str, device: int) -> bool:
    """Whether it is a mount point. `device` is in the cache's key, so a disk mounted later is noticed."""
    return os.path.ismount(folder)


def follow_renames(store: Store, moves: Iterable[tuple[str, str]], root: str) -> None:
    """Move the entries of each renamed folder to its new name, given some files' old and new paths.

    Otherwise a file that was deleted after the renaming would stay in the index, under a name that no scan visits.
    A folder counts as renamed if it is gone, and at least half of its files have turned up in one folder in `root`.
    """
    arrived = Counter(folders for old, new in moves for folders in _possible_renames(old, new, root))
    if not arrived:
        return
    paths = sorted(file.path for file in store.files())
    new_paths: dict[str, str] = {}
    for (old, new), count in arrived.most_common():
        inside = paths[bisect_left(paths, old) : bisect_left(paths, old + chr(sys.maxunicode))]
        if 2 * count >= len(inside):
            for path in inside:
                new_paths.setdefault(path, new + path.removeprefix(old))
    store.rename(new_paths)


def _possible_renames(old: str, new: str, root: str) -> Iterator[tuple[str, str]]:
    """The pairs of folders whose renaming would explain one file's move, each ending in a separator."""
    while os.path.basename(old) == os.path.basename(new):
        old, new = os.path.dirname(old), os.path.dirname(new)
        if not is_within(new, root) or not is_missing(old):
            return
        yield os.path.join(old, ""), os.path.join(new, "")
