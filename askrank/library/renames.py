"""Work out, from the files that a scan has recognised, which folders were renamed or moved."""

import os
import sys
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator

from askrank.library.disks import is_missing
from askrank.library.store import Store
from askrank.media.folders import is_within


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
