"""Annotation tables with a header: a plain CSV, Flickr30K, MSR-VTT 1k-A and MSVD."""

from collections.abc import Iterator
from pathlib import Path

from askrank.evaluation.formats.entries import (
    GRADE_NAMES,
    Entries,
    Entry,
    normalize_key,
    read_grade,
    refuse_unread_judgements,
)
from askrank.evaluation.formats.tables import find_table
from askrank.values.errors import InputError

Rows = Iterator[tuple[str, dict[str, str]]]

_SPELLINGS = {"file": "relevant", "filename": "relevant", "qid": "queryid"}
_SPELLINGS |= dict.fromkeys(GRADE_NAMES, "grade")
_OWN_COLUMNS = {"query", "relevant", "queryid", "grade", "split"}


def read_columns(path: Path, text: str) -> Entries | None:
    """None if the file has no header that is known."""
    table = find_table(path, text, lambda header: any(needed <= set(_columns(header)) for needed in _READERS))
    if table is None:
        return None
    columns = _columns(table.header)
    needed = next(needed for needed in _READERS if needed <= set(columns))
    for column in sorted(needed | {"queryid", "grade", "split"}):
        if len(same := [cell for cell, known in zip(table.header, columns, strict=True) if known == column]) > 1:
            raise InputError(f"{table.at}: the columns {same[0]!r} and {same[1]!r} mean the same. Keep one.")
    rows = list(table.rows)
    if _READERS[needed] is _own and "grade" not in columns:
        for index, column in enumerate(columns):
            if column not in _OWN_COLUMNS:
                refuse_unread_judgements(table.header[index], [(at, row[index]) for at, row in rows])
    return _READERS[needed]((at, dict(zip(columns, row, strict=True))) for at, row in rows)


def _columns(header: list[str]) -> list[str]:
    names = [normalize_key(cell) for cell in header]
    return [_SPELLINGS.get(name, name) for name in names]


def _own(rows: Rows) -> Entries:
    entries = []
    numbers: dict[tuple[str, str], int] = {}
    for at, row in rows:
        text, split = " ".join(row["query"].split()), row.get("split", "")
        query_id = row.get("queryid", f"q{numbers.setdefault((split.casefold(), text), len(numbers) + 1)}")
        entries.append(Entry(at, row["relevant"], text, split, query_id, read_grade(row.get("grade", 1), at)))
    return Entries("queries", entries)


def _flickr(rows: Rows) -> Entries:
    # One row of the published file lacks its second pipe, which leaves the caption beside its number.
    entries = [
        Entry(at, row["imagename"], row["comment"] or row["commentnumber"].partition(" ")[2], row.get("split", ""))
        for at, row in rows
    ]
    return _captions(entries)


def _msrvtt(rows: Rows) -> Entries:
    return _captions([Entry(at, row["videoid"], row["sentence"], row.get("split", "")) for at, row in rows])


def _captions(entries: list[Entry]) -> Entries:
    if empty := next((entry for entry in entries if not entry.text), None):
        raise InputError(f"{empty.at} has no caption. Fill it in, or remove it.")
    return Entries("captions", entries)


def _msvd(rows: Rows) -> Entries:
    entries = [
        Entry(at, "{videoid}_{start}_{end}".format_map(row), row["description"], row.get("split", ""))
        for at, row in rows
        if row["language"].casefold() == "english"
    ]
    return Entries("paragraphs", entries)


_READERS = {
    frozenset({"query", "relevant"}): _own,
    frozenset({"imagename", "commentnumber", "comment"}): _flickr,
    frozenset({"videoid", "sentence"}): _msrvtt,
    frozenset({"videoid", "start", "end", "language", "description"}): _msvd,
}
