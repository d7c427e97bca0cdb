"""Another system's scores in, and askrank's order out."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from askrank.evaluation.annotations import LabelledQuery
from askrank.evaluation.formats.names import Names, quoted, unquoted
from askrank.evaluation.formats.tables import Table, data_lines, find_table
from askrank.values.errors import InputError
from askrank.values.outputs import OutputKind, write_output
from askrank.values.text import read_text

Scores = dict[str, dict[str, float]]
_Cell = tuple[str, str, str | None, str, str]
"""Its location, the query's id, the media id if there is one, the media as written, and the score."""

_RUN_LINE = re.compile(r"(\S+)\s+(?:[Qq]0|\d+)\s+(\S+)\s+\d+\s+(\S+)\s+\S+")
_OWN_LINE = re.compile(rb"\S+ Q0 \S+ \d+ \d+ askrank\r?\n?")


def read_first_stage(path: Path, queries: Sequence[LabelledQuery], gallery: Sequence[str]) -> Scores:
    """Scores by query id and media id, from a TREC run or a matrix. A run may leave out media, but no query."""
    if path.suffix.lower() == ".npy":
        return _read_array(path, queries, gallery)
    text, names = read_text(path), Names(gallery)
    _, first = next(data_lines(path, text), ("", ""))
    if not _RUN_LINE.fullmatch(first) and (
        table := find_table(path, text, lambda row: any(names.find(cell, str(path)) for cell in row[1:]))
    ):
        return _collect(path, _matrix_cells(table, names, gallery), queries)
    return _collect(path, _run_cells(path, text, names), queries)


def by_score(scores: Mapping[str, float]) -> list[str]:
    """Best first. Of equal scores the later id in byte order comes first, as in trec_eval."""
    return sorted(scores, key=lambda item: (scores[item], quoted(item)), reverse=True)


def write_run(path: Path, orders: Mapping[str, Sequence[str]]) -> None:
    """Write a TREC run. Tools ignore its ranks and sort by score, so the scores count down to 1."""
    lines = (
        f"{quoted(unquoted(query))} Q0 {quoted(item)} {rank} {len(order) - rank + 1} askrank\n"
        for query, order in orders.items()
        for rank, item in enumerate(order, 1)
    )
    write_output(path, lines, RUN)


def _is_own_run(path: Path) -> bool:
    """Whether askrank wrote every line. A kill may have cut off the last one."""
    with path.open("rb") as file:
        if not _OWN_LINE.fullmatch(file.readline(65_536)):
            return False
        return all(_OWN_LINE.fullmatch(line) for line in file if line.endswith(b"\n"))


RUN = OutputKind("run", _is_own_run, streams=True)


def _read_array(path: Path, queries: Sequence[LabelledQuery], gallery: Sequence[str]) -> Scores:
    try:
        # Mapping it checks the shape before the memory is spent, and never unpickles.
        matrix = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} ({error}). Save an array of numbers with numpy.save.") from None
    if matrix.dtype.kind not in "fiu":
        raise InputError(f"{path} holds {matrix.dtype}, not real numbers. Save the scores as floats.")
    if matrix.shape != (shape := (len(queries), len(gallery))):
        advice = "Transpose it" if matrix.shape == shape[::-1] else "Give a row per query and a column per file"
        raise InputError(f"{path} has the shape {matrix.shape}, and {shape} is needed. {advice}.")
    scores = {}
    for query, row in zip(queries, matrix, strict=True):
        if not (finite := np.isfinite(row)).all():
            at = int(finite.argmin())
            raise InputError(f"{path}: the score of {gallery[at]!r} for {query.id!r} is {row[at]}. Give finite scores.")
        scores[query.id] = dict(zip(gallery, row.astype(float).tolist(), strict=True))
    return scores


def _run_cells(path: Path, text: str, names: Names) -> Iterator[_Cell]:
    for at, line in data_lines(path, text):
        if not (found := _RUN_LINE.fullmatch(line)):
            raise InputError(
                f"{at} is neither a line of a TREC run (query Q0 file rank score tag) nor a CSV header that names "
                "the gallery's files. Write one of the two."
            )
        yield at, found[1], names.find_word(found[2], at), found[2], found[3]


def _matrix_cells(table: Table, names: Names, gallery: Sequence[str]) -> Iterator[_Cell]:
    columns = [(names.find(name, table.at), name) for name in table.header[1:]]
    files = {file for file, _ in columns}
    if None not in files and (absent := [file for file in gallery if file not in files]):
        raise InputError(
            f"{table.at}: {len(absent)} of the gallery's files, such as {absent[0]!r}, have no column. "
            "Give a column of query ids, then a column per file."
        )
    for at, (query, *row) in table.rows:
        for (file, name), score in zip(columns, row, strict=True):
            yield at if file else table.at, query, file, name, score


def _collect(path: Path, cells: Iterable[_Cell], queries: Sequence[LabelledQuery]) -> Scores:
    scores: Scores = {query.id: {} for query in queries}
    by_word = {unquoted(query): row for query, row in scores.items()}
    for at, query, file, name, score in cells:
        if file is None:
            raise InputError(f"{at}: {name!r} is not in the gallery. Use scores for the same folder and split.")
        if (row := by_word.get(unquoted(query))) is None:
            ids = ", ".join(repr(query.id) for query in queries[:3])
            raise InputError(f"{at}: {query!r} is not a query that is scored. Use their ids, which begin {ids}.")
        if file in row:
            raise InputError(f"{at}: {name!r} has a second score for {query!r}. Keep one.")
        row[file] = _read_score(score, name, at)
    if absent := [query for query, row in scores.items() if not row]:
        raise InputError(f"{path} has no scores for {len(absent)} of the queries, such as {absent[0]!r}. Add them.")
    return scores


def _read_score(text: str, name: str, at: str) -> float:
    try:
        score = float(text)
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise InputError(f"{at}: the score of {name!r} is {text!r}. Write a finite number, such as 0.31.")
    return score
