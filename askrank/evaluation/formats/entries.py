"""What every annotation format is read into."""

from dataclasses import dataclass
from typing import Literal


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
    ignored: bool = False
    """The file is neither right nor wrong for the query. Its grade is 0."""


@dataclass(frozen=True)
class Entries:
    kind: Literal["queries", "qrels", "captions", "paragraphs"]
    """Captions and paragraphs come from a benchmark, which also fixes the gallery."""
    entries: list[Entry]
