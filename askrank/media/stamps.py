"""A file's stamp: a text that changes whenever its content may have, and that takes no reading."""

import os


def stamp_of(status: os.stat_result) -> str:
    """Join the size, the modification time, the change time and the inode.

    The last two give away a file that took another's name, or was rewritten by a program that keeps the date.
    """
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def read_stamp(path: str) -> str | None:
    """The file's stamp now, or None if it cannot be reached."""
    try:
        return stamp_of(os.stat(path))
    except OSError:
        return None


def same_size_and_date(stamp: str, other: str) -> bool:
    return stamp.split()[:2] == other.split()[:2]
