"""What every annotation format is read into, and its grades. One that was passed over would count as right."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from askrank.values.errors import InputError

GRADE_NAMES = {
    *("grade", "relevance", "rel", "label", "score", "rating", "judgement", "judgment"),
    *("isrelevant", "relevancy", "correct", "iscorrect", "ismatch"),
}
"""Columns and fields that hold the grade, as `normalize_key` spells them."""

_RELEVANT = ("true", "yes", "y", "right", "correct", "relevant", "positive", "good")
_IRRELEVANT = ("false", "no", "n", "wrong", "incorrect", "irrelevant", "notrelevant", "nonrelevant", "negative", "bad")
_WORDS = dict.fromkeys(_RELEVANT, 1) | dict.fromkeys(_IRRELEVANT, 0)
_HIGHEST_GRADE = 10
# Row numbers and times start at 0 too. A table's index has no name, or pandas's.
_NO_JUDGEMENT = re.compile(r"|unnamed.*|id|.*[^l]id|index|idx|row|n[or]?|#|number|start|end|time|frame|note.*")


@dataclass(frozen=True)
class Entry:
    """One text and one file that it describes."""

    at: str
    """The annotation file and the location in it, for messages."""
    name: str
    text: str
    split: str = ""
    query_id: str = ""
    """Entries that share one are one query. Benchmarks' captions have none."""
    grade: int = 1
    ignored: bool = False
    """The file is neither right nor wrong for the query. Its grade is 0."""


@dataclass(frozen=True)
class Entries:
    kind: Literal["queries", "qrels", "captions", "paragraphs"]
    """Captions and paragraphs come from a benchmark, which also fixes the gallery."""
    entries: list[Entry]


def normalize_key(name: str) -> str:
    """A column's or a field's name, without its letter case, spaces and punctuation."""
    return re.sub(r"[\s_?.-]", "", name).casefold()


def read_grade(value: object, at: str) -> int:
    """A whole number, or a word for right (1) or wrong (0)."""
    grade = _as_grade(value)
    if grade is None:
        raise InputError(f"{at}: the grade is {value!r}. Write a whole number: 0 for wrong, 1 or more for right.")
    return grade


def refuse_unread_judgements(name: str, cells: Iterable[tuple[str, object]]) -> None:
    """Stop at a column that is not read, if it looks like grades and one says "wrong". A cell is (location, value)."""
    if _NO_JUDGEMENT.fullmatch(normalize_key(name)):
        return
    filled = [(at, value, _as_grade(value)) for at, value in cells if value not in ("", None)]
    if any(grade is None or grade > _HIGHEST_GRADE for _, _, grade in filled):
        return
    for at, value, grade in filled:
        if grade is not None and grade <= 0:
            raise InputError(
                f"{at}: {name!r} is {value!r}, which may mean that the file is a wrong answer. "
                f"If it does, rename {name!r} to 'grade'. If not, rename it to 'note {name}'."
            )


def _as_grade(value: object) -> int | None:
    with suppress(ValueError):
        number = float(str(value))
        if number.is_integer():
            return int(number)
    return _WORDS.get(normalize_key(str(value)))
