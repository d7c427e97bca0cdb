"""Find the media in a LangChain document, and put a result into a document's metadata."""

import base64
import os
import re
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, TypeAlias

from langchain_core.documents import Document

from askrank.media import pictures
from askrank.media.formats import ALSO_TEXT, EXTENSIONS, is_media_file
from askrank.media.read import is_video
from askrank.media.sources import reference
from askrank.values.candidate import Candidate
from askrank.values.errors import MediaError
from askrank.values.ranking import Result
from askrank.values.state import plain

MediaKey: TypeAlias = str | Callable[[Document], Any]
"""A metadata key, or a function that gives a document's media or `Candidate`, and None for a text document."""

_INLINE = re.compile(r"data:(image|video)/", re.IGNORECASE)
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{64}")
_URL = re.compile(r"(?!file:)[a-z][a-z0-9+.-]+://[^/?#]*([^?#]*)", re.IGNORECASE)
_EXTENSION = re.compile(r"\.([a-z0-9]{1,8})$", re.IGNORECASE)


def candidate_of(document: Document, place: int, media: MediaKey | None, fetch_urls: bool) -> Candidate | None:
    """None for a text document. It blocks, since a file with no extension is told by its content."""
    if callable(media):
        found = media(document)
    elif media is None and _is_inline(document.page_content):
        found = document.page_content
    else:
        found = document.metadata.get(media or "source")
    if isinstance(found, Candidate):
        return replace(found, id=f"#{place} {found.id or ''}".strip(), score=None, distance=None)

    name = ""
    if isinstance(found, str | os.PathLike) and not _is_inline(text := os.fsdecode(found)):
        if not _names_media(text, fetch_urls, named=media is not None):
            return None
        name = text[:300]
    elif found is None or isinstance(found, Real | list | dict):
        return None
    start, end = (_seconds(document.metadata.get(key)) for key in ("start", "end"))
    return Candidate(found, id=f"#{place} {name}".strip(), start=start, end=end)


def ranked(document: Document, result: Result) -> Document:
    """A copy that says what askrank saw."""
    facts = {"match": result.match, "first_rank": result.first_rank, "error": result.failed}
    added: dict[str, Any] = {"relevance_score": result.score, "askrank": facts}
    has_its_own = "evidence" in document.metadata and "first_rank" not in _facts(document)
    has_its_own |= "evidence" in _facts(document)
    (facts if has_its_own else added)["evidence"] = plain(result.evidence)
    return document.model_copy(update={"metadata": document.metadata | added})


def unreadable(document: Document, reason: str) -> Document:
    """A copy that says why askrank saw nothing."""
    added = {"relevance_score": 0.0, "askrank": {"match": None, "error": reason}}
    return document.model_copy(update={"metadata": document.metadata | added})


def _facts(document: Document) -> dict[str, Any]:
    """What an earlier pass through askrank left."""
    facts = document.metadata.get("askrank")
    return facts if isinstance(facts, dict) else {}


def _is_inline(text: str) -> bool:
    """A document's text is never taken for a path: whoever wrote it would choose what is read."""
    head = _BASE64.match(text)
    return bool(_INLINE.match(text) or (head and pictures.recognises(base64.urlsafe_b64decode(head[0]))))


def _names_media(text: str, fetch_urls: bool, *, named: bool) -> bool:
    """`named`: the caller said that media is here, so a name with no extension needs no further proof."""
    url = _URL.match(text)
    if not text or (url and not fetch_urls):
        return False
    extension = _EXTENSION.search(url[1] if url else text)
    if extension and extension[1].lower() in ALSO_TEXT:  # main.ts is a recording only if its content says so
        return os.path.isfile(text) and is_media_file(text)
    if extension and extension[1].lower() in EXTENSIONS:
        return True
    if named and not extension:
        return True
    if url or (extension and not extension[1].isdigit()):
        return False
    candidate = Candidate(text)
    try:
        is_video(reference(candidate))
    except MediaError:
        return False
    return True


def _seconds(value: object) -> float | None:
    return float(value) if isinstance(value, Real) else None
