"""The guard on every file that a user names as an output: only an earlier output of the same kind is replaced."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from askrank.values.errors import StoreError
from askrank.values.paths import expand_path

AnyPath: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class OutputKind:
    name: str
    recognises: Callable[[Path], bool]
    """Whether this file, which is not empty, is an earlier output of the kind."""
    private: bool = False
    """Only its owner may read it."""
    streams: bool = False
    """It may go to a pipe or a terminal."""


def starts_with(mark: str) -> Callable[[Path], bool]:
    """Recognise the files that begin with `mark`."""

    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(mark.encode())) == mark.encode()

    return recognises


def check_outputs(*outputs: tuple[AnyPath | None, OutputKind], inputs: Iterable[AnyPath | None] = ()) -> None:
    """Check each of a command's outputs, and that none is also an input or another output. None is passed over."""
    taken = [(expand_path(path), "an input") for path in inputs if path]
    for given, kind in outputs:
        if not given:
            continue
        path = check_output(given, kind)
        for other, use in taken:
            if _same_file(path, other):
                raise StoreError(f"{path} is {use} of this command. Choose another name for the {kind.name}.")
        taken.append((path, f"the {kind.name}"))


def check_output(given: AnyPath, kind: OutputKind) -> Path:
    """The expanded path, if it can be written without losing anything. This changes nothing on disk."""
    path = expand_path(given)
    try:
        # Through a folder that is yet to be made, as in new/../photo.jpg, a file would seem not to exist.
        target = path if path.exists() else Path(os.path.realpath(path))
        if target.exists() and not _replaceable(target, kind):
            raise StoreError(f"{path} exists and is no askrank {kind.name}. Choose another name.")
        nearest = next(place for place in (target, *target.parents) if place.exists())
    except OSError as error:
        raise _unwritable(path, kind, error.strerror) from None
    if nearest != target and not nearest.is_dir():
        raise _unwritable(path, kind, f"{nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise _unwritable(path, kind, f"{nearest} is read-only")
    return target


def write_output(given: AnyPath, pieces: Iterable[str], kind: OutputKind, *, append: bool = False) -> None:
    """Check the file, make its folder, and write the pieces of text to it."""
    path = check_output(given, kind)
    mode = 0o600 if kind.private else 0o666
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "ab" if append else "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if kind.private and not append:
                path.chmod(mode)
            file.writelines(piece.encode() for piece in pieces)
    except OSError as error:
        raise _unwritable(path, kind, error.strerror) from None


def _replaceable(path: Path, kind: OutputKind) -> bool:
    if path.is_file():
        return path.stat().st_size == 0 or kind.recognises(path)
    return kind.streams and (path.is_fifo() or path.is_char_device())


def _same_file(one: Path, other: Path) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return one.samefile(other)
    return os.path.normcase(os.path.realpath(one)) == os.path.normcase(os.path.realpath(other))


def _unwritable(path: Path, kind: OutputKind, reason: str | None) -> StoreError:
    return StoreError(f"Cannot write the {kind.name} {path}: {reason}. Choose another place.")
