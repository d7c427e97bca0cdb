"""Annotation files with no header: TREC qrels, Flickr's tokens, LSMDC and MSVD's text file."""

import re
from collections.abc import Iterator
from pathlib import Path

from askrank.evaluation.formats.entries import Entries, Entry, read_grade
from askrank.evaluation.formats.tables import HEADER_WITHIN, cells, data_lines
from askrank.values.errors import InputError
from askrank.values.text import read_text

Lines = Iterator[tuple[str, re.Match[str]]]

_QRELS = "TREC qrels (query, 0, file, grade)"
_MSVD = "MSVD (clip, sentence)"
_PATTERNS = {
    _QRELS: re.compile(r"(?P<query>\S+)\s+(?:Q0|[\d.]+)\s+(?P<name>\S+)\s+(?P<grade>[+-]?[\d.]+)"),
    "Flickr tokens (file#number, tab, caption)": re.compile(r"(?P<name>[^\t]+)#\d+\t(?P<text>[^\t]+)"),
    "LSMDC (clip, four times, sentence; tabs between)": re.compile(
        r"(?P<name>[^\t]+)(?:\t\d+\.\d\d\.\d\d\.\d+){4}\t(?P<text>[^\t]+)"
    ),
    _MSVD: re.compile(r"(?P<name>[\w-]+_\d+_\d+)\s+(?P<text>.+)"),
}


def read_lines(path: Path, text: str, topics: Path | None) -> Entries | None:
    """None if the first lines are of no format that is known."""
    lines = [(at, "\t".join(cells(line, "\t"))) for at, line in data_lines(path, text)]
    known = (name for _, line in lines[:HEADER_WITHIN] for name in _PATTERNS if _PATTERNS[name].fullmatch(line))
    if (name := next(known, None)) is None:
        return None
    if name == _QRELS:
        return _qrels(path, _matches(lines, name), topics)
    entries = [Entry(at, found["name"].strip(), found["text"]) for at, found in _matches(lines, name)]
    return Entries("paragraphs" if name == _MSVD else "captions", entries)


def _matches(lines: list[tuple[str, str]], name: str) -> Lines:
    for at, line in lines:
        # With no header to go by, a title cannot be told from a damaged row, so neither is passed over.
        if not (found := _PATTERNS[name].fullmatch(line)):
            raise InputError(f"{at} is not a line of {name}, as others are. Mend it, or start it with '# '.")
        yield at, found


def _qrels(path: Path, lines: Lines, topics: Path | None) -> Entries:
    if topics is None:
        raise InputError(f"{path} is TREC qrels, which hold no query texts. Give a topics file: id, tab, text.")
    texts = _topics(topics)
    entries = []
    for at, found in lines:
        if (query := found["query"]) not in texts:
            raise InputError(f"{at}: the query {query!r} is not in {topics}. Add its text there.")
        entries.append(Entry(at, found["name"], texts[query], query_id=query, grade=read_grade(found["grade"], at)))
    return Entries("qrels", entries)


def _topics(path: Path) -> dict[str, str]:
    texts: dict[str, str] = {}
    for at, line in data_lines(path, read_text(path)):
        if len(row := cells(line, "\t")) != 2:
            raise InputError(f"{at} is not a topic. Write an id, one tab and the query's text.")
        if texts.setdefault(row[0], row[1]) != row[1]:
            raise InputError(f"{at}: the id {row[0]!r} already has another text. Keep one.")
    return texts
