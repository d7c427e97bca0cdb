"""Traces and reports hold queries, file names and pictures, so only their owner can read them."""

import os
from pathlib import Path

from askrank.values.errors import StoreError


def write_private(path: Path, text: str, *, kind: str, mark: str, append: bool = False) -> None:
    """Write `text`. An older file is replaced only if it is empty or starts with `mark`, as each of this kind does."""
    try:
        if not append:
            if path.exists() and not _starts_with(path, mark.encode()):
                raise StoreError(f"{path} exists and is no askrank {kind}. Choose another name, or delete it.")
            path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "ab" if append else "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if not append:
                path.chmod(0o600)
            file.write(text.encode())
    except OSError as error:
        raise StoreError(f"Cannot write the {kind} {path}: {error.strerror}. Choose another place.") from None


def _starts_with(path: Path, mark: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(mark)) in (mark, b"")
