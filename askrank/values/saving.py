"""Files that askrank stores."""

import os
from contextlib import suppress
from pathlib import Path

from askrank.values.errors import StoreError


def write_whole(path: Path, content: bytes) -> None:
    """A kill or a full disk leaves the file as it was."""
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.unlink(missing_ok=True)  # If it is a link, writing to it would change another file.
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise StoreError(f"Cannot write {path}: {error.strerror}. Mend that, and run the same command.") from None
