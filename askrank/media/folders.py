"""The pictures and videos in a folder."""

import fnmatch
import os
import re
import stat
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from askrank.media.failures import reason
from askrank.values.errors import InputError

_PICTURES = "jpg jpeg jpe jfif mpo png apng gif webp avif heic heif hif tif tiff bmp jp2 ppm pgm pbm"
_VIDEOS = "mp4 m4v mov qt mkv webm avi 3gp 3g2 mts m2ts mpg mpeg wmv flv ogv"
EXTENSIONS = frozenset(f"{_PICTURES} {_VIDEOS}".split())

# What NAS boxes, Windows and archivers keep beside people's files. Names that begin with a dot are left out too.
_HOUSEKEEPING = frozenset(
    {"@eadir", "@__thumb", "@recycle", "@recently-snapshot", "#recycle", "#snapshot", "__macosx"}
    | {"$recycle.bin", "recycler", "system volume information", "lost+found"}
)

_GLOB = re.compile(r"\*\*/?|\[[^]]+]|.", re.DOTALL)


@dataclass(frozen=True)
class Listing:
    """Paths are relative to the folder, with forward slashes."""

    files: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Each file's size, and its modification time in nanoseconds."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Folders and files that are there but cannot be looked into, each with the reason."""
    links: set[str] = field(default_factory=set)
    """Those of `files` that really lie outside the folder."""


def walk(folder: Path, exclude: Sequence[str] = ()) -> Listing:
    """Symbolic links are followed. A folder that is reached twice is listed once, by its own name if it is inside."""
    listing = Listing()
    root = os.path.realpath(os.path.expanduser(folder))
    seen: set[str] = set()
    # Each folder's real path and its prefix. Links wait at the back, so that real names win.
    waiting = deque([(root, "")])
    while waiting:
        path, prefix = waiting.popleft()
        if path in seen:
            continue
        seen.add(path)
        try:
            with os.scandir(path) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError as error:
            if not prefix:
                raise InputError(
                    f"Cannot read the folder {folder}: {reason(error)}. Is it there and mounted?"
                ) from None
            listing.unreadable[prefix[:-1]] = reason(error)
            continue
        outside = not _within(path, root)
        for entry in entries:
            name, relative = entry.name.lower(), prefix + entry.name
            if name[0] == "." or (exclude and excluded(relative, exclude)):
                continue
            try:
                if entry.is_dir(follow_symlinks=False):
                    if name not in _HOUSEKEEPING:
                        waiting.appendleft((entry.path, relative + "/"))
                    continue
                _, dot, extension = name.rpartition(".")
                media, link = dot and extension in EXTENSIONS, entry.is_symlink()
                if not media and not link:
                    continue
                # A link to nothing may be a folder on a disk that is unplugged, so it counts as unreadable.
                status = entry.stat()
                real = os.path.realpath(entry.path) if link else ""
            except OSError as error:
                if not isinstance(error, FileNotFoundError) or os.path.lexists(entry.path):
                    listing.unreadable[relative] = reason(error)
                continue
            if stat.S_ISDIR(status.st_mode):
                # A link to a folder above is a loop, and one to a folder inside is a duplicate.
                if name not in _HOUSEKEEPING and not _within(root, real) and not _within(real, root):
                    waiting.append((real, relative + "/"))
            elif media and stat.S_ISREG(status.st_mode):
                listing.files[relative] = status.st_size, status.st_mtime_ns
                if not _within(real, root) if link else outside:
                    listing.links.add(relative)
    return listing


def excluded(relative: str, patterns: Sequence[str]) -> bool:
    """Whether a glob matches this path, or any run of its parts: a name, a folder at any depth, or a longer path."""
    return bool(patterns) and _compiled(tuple(patterns)).search(f"/{relative}/") is not None


@lru_cache(maxsize=64)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    choices = []
    for pattern in patterns:
        anchor = "^" if pattern.startswith(("/", "./")) else ""
        glob = pattern.removeprefix("./").strip("/")
        # A name such as "scans [old]" is also taken as it is written.
        choices += [f"{anchor}/{_GLOB.sub(_translate, glob)}/", f"{anchor}/{re.escape(glob)}/"]
    return re.compile("|".join(choices), re.IGNORECASE | re.DOTALL)


def _translate(token: re.Match[str]) -> str:
    """Unlike in fnmatch, a star stays within one name, so that "IMG*.png" spares "IMG_2020/cat.png"."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    return wildcards.get(token[0]) or fnmatch.translate(token[0])[:-2]  # Without its end anchor.


def _within(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))
