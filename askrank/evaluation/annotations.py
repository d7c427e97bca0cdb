"""Labelled queries, from askrank's own files and from those that benchmarks publish."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from askrank.evaluation.formats.columns import read_columns
from askrank.evaluation.formats.documents import read_documents
from askrank.evaluation.formats.entries import Entries, Entry
from askrank.evaluation.formats.lines import read_lines
from askrank.evaluation.formats.names import Names, quoted, unquoted
from askrank.values.errors import InputError
from askrank.values.text import read_text


@dataclass(frozen=True)
class LabelledQuery:
    id: str
    query: str
    relevant: dict[str, int]
    """From the id of each right answer to its grade, which is above 0."""
    ignored: set[str] = field(default_factory=set)
    """Ids that are neither right nor wrong. They are left out of this query's ranking."""


@dataclass(frozen=True)
class Benchmark:
    queries: list[LabelledQuery]
    gallery: list[str] | None
    """What is ranked, in the annotation file's order. None is the whole folder."""
    missing: list[str]
    """Names that match no file. No query that needs one of them is in `queries`."""


def read_benchmark(
    path: Path,
    files: Collection[str],
    *,
    split: str | None = None,
    paragraphs: bool | None = None,
    topics: Path | None = None,
) -> Benchmark:
    """Read any format of docs/annotations.md. `files` are the paths in the media folder, relative to it."""
    read = _recognise(path, topics)
    published = read.kind in ("captions", "paragraphs")
    if topics and read.kind != "qrels":
        raise InputError(f"{path} holds its own query texts. Leave out the topics file, which is for TREC qrels.")
    if paragraphs and not published:
        raise InputError(f"{path} lists queries, not captions of each file. Leave out the paragraphs option.")
    entries = _select(path, read.entries, split)
    for entry in entries:
        if not entry.name or not (published or (entry.text and entry.query_id)):
            lacks = "file name" if not entry.name else "query" if not entry.text else "query id"
            raise InputError(f"{entry.at} has no {lacks}. Fill it in, or remove it.")

    names = Names(files)
    find = names.find_word if read.kind == "qrels" else names.find
    found = {entry.name: find(entry.name, entry.at) for entry in entries if entry.grade > 0 or entry.ignored}
    missing = list(dict.fromkeys(entry.name for entry in entries if entry.grade > 0 and not found[entry.name]))
    if published:
        entries = _number(entries, read.kind == "paragraphs" if paragraphs is None else paragraphs)
    if not (queries := _queries(entries, found)):
        cause = f"{len(missing)} of its files, such as {missing[0]!r}, are not in the media folder" if missing else ""
        raise InputError(f"{path} has no query to score: {cause or 'it names no right answer'}. Check both paths.")
    gallery = list(dict.fromkeys(file for file in found.values() if file)) if published else None
    return Benchmark(queries, gallery, missing)


def reverse(benchmark: Benchmark) -> Benchmark:
    """Media to text: each `query` is a media id, and the gallery is the ids of the text queries."""
    by_file = {file: LabelledQuery(quoted(file), file, {}) for file in benchmark.gallery or ()}
    for query in benchmark.queries:
        for file, grade in query.relevant.items():
            by_file.setdefault(file, LabelledQuery(quoted(file), file, {})).relevant[query.id] = grade
        for file in query.ignored:
            by_file.setdefault(file, LabelledQuery(quoted(file), file, {})).ignored.add(query.id)
    queries = [query for query in by_file.values() if query.relevant]
    return Benchmark(queries, [query.id for query in benchmark.queries], benchmark.missing)


def _recognise(path: Path, topics: Path | None) -> Entries:
    if not (text := read_text(path)).strip():
        raise InputError(f"{path} is empty. Name a file of labelled queries.")
    if text.lstrip().startswith(("{", "[")):
        read = read_documents(path, text)
    else:
        read = read_columns(path, text) or read_lines(path, text, topics)
    if read is None:
        number, line = next((n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip())
        raise InputError(
            f"{path}, line {number}: {line[:60]!r} begins no annotation format that askrank knows. A CSV needs the "
            'columns query and relevant. JSON has nothing above it, and lines like {"query": "a dog", "relevant": '
            '["a.jpg"]}. docs/annotations.md lists the other formats.'
        )
    return read


def _select(path: Path, entries: list[Entry], split: str | None) -> list[Entry]:
    splits = sorted({entry.split.casefold() for entry in entries} - {""})
    if splits and (stray := next((entry for entry in entries if not entry.split), None)):
        raise InputError(f"{stray.at} is in no split, though others are. Give it one of: {', '.join(splits)}.")
    if split is None:
        if len(splits) > 1:
            raise InputError(f"{path} holds several splits. Choose one of: {', '.join(splits)}.")
        return entries
    if split.casefold() not in splits:
        advice = f"Choose one of: {', '.join(splits)}" if splits else "It has no splits, so choose none"
        raise InputError(f"{path} has no split {split!r}. {advice}.")
    return [entry for entry in entries if entry.split.casefold() == split.casefold()]


def _number(captions: list[Entry], paragraphs: bool) -> list[Entry]:
    """Make each caption a query, or each file's captions one. An id does not depend on other files."""
    captions = [caption for caption in captions if caption.text.strip()]
    if paragraphs:
        by_file = defaultdict(list)
        for caption in captions:
            by_file[caption.name].append(caption)
        return [replace(own[0], query_id=name, text=" ".join(c.text for c in own)) for name, own in by_file.items()]
    seen: Counter[str] = Counter()
    numbered = []
    for caption in captions:
        numbered.append(replace(caption, query_id=f"{caption.name}#{seen[caption.name]}"))
        seen[caption.name] += 1
    return numbered


def _queries(entries: list[Entry], found: dict[str, str | None]) -> list[LabelledQuery]:
    queries: dict[str, LabelledQuery] = {}
    grades: dict[tuple[str, str], int] = {}
    incomplete = set()
    for entry in entries:
        # An id that was quoted already stays as it is.
        key, text = quoted(unquoted(entry.query_id)), " ".join(entry.text.split())
        query, file = queries.setdefault(key, LabelledQuery(key, text, {})), found.get(entry.name)
        if query.query != text:
            raise InputError(f"{entry.at}: the id {entry.query_id!r} belongs to another query. Give each its own.")
        if entry.ignored and file in query.relevant:
            raise InputError(f"{entry.at}: {entry.name!r} is both relevant and ignored for this query. Keep one.")
        if grades.setdefault((key, file or entry.name), entry.grade) != entry.grade:
            raise InputError(f"{entry.at}: {entry.name!r} already has another grade for this query. Keep one.")
        if entry.grade > 0 and file:
            query.relevant[file] = entry.grade
        elif entry.grade > 0:
            incomplete.add(key)
        elif entry.ignored and file:
            query.ignored.add(file)
    return [query for query in queries.values() if query.relevant and query.id not in incomplete]
