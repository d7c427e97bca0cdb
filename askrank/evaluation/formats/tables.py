"""Delimited text, as benchmarks publish it and spreadsheets save it."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from askrank.values.errors import InputError

HEADER_WITHIN = 20
"""Lines, so that a title may stand above the header."""


@dataclass(frozen=True)
class Table:
    at: str
    header: list[str]
    rows: Iterator[tuple[str, list[str]]]
    """Each row's location and its cells, as many as the header has."""


def find_table(path: Path, text: str, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The table whose header `is_header` accepts. The delimiter is the one that splits that header."""
    lines = text.split("\n")
    for number, line in enumerate(lines[:HEADER_WITHIN], 1):
        for delimiter in ",;\t|":
            if is_header(header := cells(line, delimiter)):
                return Table(f"{path}, line {number}", header, _rows(path, lines, number, delimiter, header))
    return None


def data_lines(path: Path, text: str) -> Iterator[tuple[str, str]]:
    """The location and text of each line of a file with no header, less blank lines and `#` comments."""
    for number, line in enumerate(text.split("\n"), 1):
        if (line := line.strip()) and not re.match(r"#(\s|#|$)", line):
            yield f"{path}, line {number}", line


def cells(line: str, delimiter: str) -> list[str]:
    """Split one line. Published tab and pipe files do not escape their quotes, so a stray one is text."""
    try:
        return _trimmed(next(csv.reader([line], delimiter=delimiter, strict=True)))
    except csv.Error:
        return _trimmed(line.split(delimiter))


def _rows(
    path: Path, lines: list[str], start: int, delimiter: str, header: list[str]
) -> Iterator[tuple[str, list[str]]]:
    for number, row in _split(path, lines, start, delimiter):
        at = f"{path}, line {number}"
        if len(row) > len(header):
            raise InputError(
                f"{at} has {len(row)} cells, and the header has {len(header)}. "
                f"Name every column, and put quotes around a text that holds {delimiter!r}."
            )
        if row and row != header:
            yield at, row + [""] * (len(header) - len(row))


def _split(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    if delimiter in "\t|":
        yield from enumerate((cells(line, delimiter) for line in lines[start:]), start + 1)
        return
    reader = csv.reader(
        (f"{line}\n" for line in lines[start:]), delimiter=delimiter, strict=True, skipinitialspace=True
    )
    number = start + 1
    try:
        for row in reader:
            yield number, _trimmed(row)
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: {error}. Close each quote, and double one inside a text.") from None


def _trimmed(row: list[str]) -> list[str]:
    row = [cell.strip() for cell in row]
    while row and not row[-1]:
        row.pop()
    return row
