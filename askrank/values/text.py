"""Users' text files."""

from pathlib import Path

from askrank.values.errors import InputError


def read_text(path: Path) -> str:
    """Read UTF-8, with or without a byte order mark, whatever its line ends."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise InputError(f"{path} is UTF-16 or no text at all. Save the file as UTF-8.")
    return text
