"""Annotations in JSON or JSON Lines: askrank's own, COCO, Karpathy, IIW, MSR-VTT, MSVD, DiDeMo and ActivityNet."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from askrank.evaluation.formats.entries import (
    GRADE_NAMES,
    Entries,
    Entry,
    normalize_key,
    read_grade,
    refuse_unread_judgements,
)
from askrank.values.errors import InputError

_SPACE = re.compile(r"\s*")
_OWN_FIELDS = {"query", "relevant", "ignore", "id", "split"}


class _Record:
    """A JSON object that knows its location, so that a missing or odd field is a clear error."""

    def __init__(self, value: object, at: str) -> None:
        if not isinstance(value, dict):
            raise InputError(f"{at} is {value!r:.40}. It should be a JSON object, in braces.")
        self.at = at
        self.value: dict[str, Any] = value
        self._fields = {key.strip().casefold(): field for key, field in value.items()}

    def has(self, *keys: str) -> bool:
        return all(key in self._fields for key in keys)

    def field(self, key: str) -> Any:
        if key not in self._fields:
            raise InputError(f"{self.at} has no {key!r}. Add it, or remove the record.")
        return self._fields[key]

    def text(self, key: str, default: str | None = None) -> str:
        if default is not None and self._fields.get(key) is None:
            return default
        return self._as_text(key, self.field(key))

    def texts(self, key: str, *, optional: bool = False) -> list[str]:
        if optional and self._fields.get(key) is None:
            return []
        return [self._as_text(key, value) for value in self._list(key)]

    def records(self, key: str) -> list["_Record"]:
        return [_Record(value, f"{self.at}, {key}[{index}]") for index, value in enumerate(self._list(key))]

    def _list(self, key: str) -> list[Any]:
        return value if isinstance(value := self.field(key), list) else [value]

    def _as_text(self, key: str, value: object) -> str:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) not in (str, int):
            raise InputError(f"{self.at}: {key!r} holds {value!r:.40}. It should be a text, in quotes.")
        return str(value).strip()


def read_documents(path: Path, text: str) -> Entries | None:
    """None if the JSON is of no format that is known."""
    if not (records := list(_records(path, text))):
        return Entries("queries", [])

    def has(*keys: str) -> bool:
        # Any record may show the format, so that a fault in the first one is named like any other.
        return any(record.has(*keys) for record in records)

    if has("query") or has("relevant"):
        return Entries("queries", list(_own(records)))
    if has("images", "annotations"):
        return Entries("captions", [entry for record in records for entry in _coco(record)])
    if has("videos", "sentences"):
        return Entries("captions", [entry for record in records for entry in _msrvtt(record)])
    if has("images"):
        return Entries("captions", [entry for record in records for entry in _karpathy(record)])
    if has("iiw", "image/key"):
        return Entries("captions", [Entry(r.at, r.text("image/key"), r.text("iiw")) for r in records])
    if has("video", "description"):  # DiDeMo
        return Entries("paragraphs", [Entry(r.at, r.text("video"), r.text("description")) for r in records])
    if has("id", "caption"):  # MSVD
        return Entries(
            "paragraphs", [Entry(r.at, r.text("id"), t) for r in records for t in r.texts("caption") or [""]]
        )
    if any(isinstance(value, dict) and _Record(value, "").has("sentences") for value in records[0].value.values()):
        return Entries("paragraphs", [entry for record in records for entry in _activitynet(record)])
    return None


def _records(path: Path, text: str) -> Iterator[_Record]:
    """The objects of a JSON Lines file or of a JSON list, or the one object that a file holds."""
    decoder, end, counted, line = json.JSONDecoder(), 0, 0, 1
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            began = f", in the record that starts on line {line}" if line != error.lineno else ""
            raise InputError(f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}){began}.") from None
        except (RecursionError, ValueError):
            raise InputError(f"{path}, line {line}: this JSON is nested too deeply or has a huge number.") from None
        if isinstance(value, list):
            yield from (_Record(item, f"{path}, record {n}") for n, item in enumerate(value, 1))
        else:
            yield _Record(value, f"{path}, line {line}")


def _own(records: list[_Record]) -> Iterator[Entry]:
    graded = any(_grade_fields(record) for record in records)
    if not graded:
        _refuse_unread_judgements(records)
    first_numbers: dict[tuple[str, str], int] = {}
    for number, record in enumerate(records, 1):
        grades = _grades(record)
        text, split = record.text("query"), record.text("split", "")
        if graded:  # Each record is one judgement, as a table's row is, so those with one text are one query.
            number = first_numbers.setdefault((split.casefold(), text), number)
        query_id = record.text("id", f"q{number}")
        yield from (Entry(record.at, name, text, split, query_id, grade) for name, grade in grades.items())
        for name in record.texts("ignore", optional=True):
            yield Entry(record.at, name, text, split, query_id, grade=0, ignored=True)


def _grades(record: _Record) -> dict[str, int]:
    """By file name: its own grade, or else the record's, or else 1."""
    at, relevant, fields = record.at, record.field("relevant"), _grade_fields(record)
    if len(fields) + isinstance(relevant, dict) > 1:
        first, second, *_ = [*fields, "relevant"]
        raise InputError(f"{at}: {first!r} and {second!r} both give grades. Keep one.")
    if not isinstance(relevant, dict):
        relevant = dict.fromkeys(record.texts("relevant"), record.value[fields[0]] if fields else 1)
    if not relevant:
        raise InputError(f"{at}: 'relevant' is empty. Name the right files, or remove the query.")
    return {name: read_grade(grade, at) for name, grade in relevant.items()}


def _grade_fields(record: _Record) -> list[str]:
    return [name for name in record.value if normalize_key(name) in GRADE_NAMES]


def _refuse_unread_judgements(records: list[_Record]) -> None:
    columns: dict[str, list[tuple[str, object]]] = {}
    for record in records:
        for name, value in record.value.items():
            values = value if isinstance(value, list) else [value]
            columns.setdefault(name, []).extend((record.at, one) for one in values)
    for name, cells in columns.items():
        if normalize_key(name) not in _OWN_FIELDS:
            refuse_unread_judgements(name, cells)


def _coco(record: _Record) -> Iterator[Entry]:
    return _joined(record.records("images"), "id", "file_name", record.records("annotations"), "image_id")


def _msrvtt(record: _Record) -> Iterator[Entry]:
    return _joined(record.records("videos"), "video_id", "video_id", record.records("sentences"), "video_id")


def _joined(media: list[_Record], key: str, name: str, captions: list[_Record], link: str) -> Iterator[Entry]:
    """For formats that list the files and the captions apart. A file with no caption still is in the gallery."""
    files = {item.text(key): Entry(item.at, item.text(name), "", item.text("split", "")) for item in media}
    yield from files.values()
    for caption in captions:
        if (file := files.get(caption.text(link))) is None:
            raise InputError(f"{caption.at}: no file is listed for {link} {caption.text(link)!r}. Add or remove it.")
        yield Entry(caption.at, file.name, caption.text("caption"), file.split)


def _karpathy(record: _Record) -> Iterator[Entry]:
    for image in record.records("images"):
        for text in [sentence.text("raw") for sentence in image.records("sentences")] or [""]:
            yield Entry(image.at, image.text("filename"), text, image.text("split", ""))


def _activitynet(record: _Record) -> Iterator[Entry]:
    for name, value in record.value.items():
        video = _Record(value, f"{record.at}, {name!r}")
        yield from (Entry(video.at, name, text) for text in video.texts("sentences") or [""])
