"""What every annotation format is read into."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from askrank.values.errors import InputError


@dataclass(frozen=True)
class Entry:
    """One text and one file that it describes."""

    at: str
    """The annotation file and the place in it, for messages."""
    name: str
    text: str
    split: str = ""
    query_id: str = ""
    """Entries that share one are one query. Benchmarks' captions have none."""
    grade: int = 1


@dataclass(frozen=True)
class Entries:
    kind: Literal["queries", "qrels", "captions", "paragraphs"]
    """Captions and paragraphs come from a benchmark, which also fixes the gallery."""
    entries: list[Entry]


def read_grade(value: object, at: str) -> int:
    with suppress(ValueError):
        if (number := float(str(value))).is_integer():
            return int(number)
    raise InputError(f"{at}: the grade is {value!r}. Write a whole number: 0 for wrong, 1 or more for right.")
