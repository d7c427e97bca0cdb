"""Tell a file that has been deleted from one whose disk is unplugged."""

import os
from functools import lru_cache

from askrank.library.store import File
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
