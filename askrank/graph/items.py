"""From what a caller hands in to the graph's plain items."""

import os
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import TypeAlias

from askrank.media.sources import LONGEST_PATH, reference
from askrank.values.candidate import Candidate, CandidateRef, Media
from askrank.values.errors import InputError
from askrank.values.limits import MAX_CANDIDATES
from askrank.values.settings import Settings

Candidates: TypeAlias = "Iterable[Candidate | Item | Media]"


def as_candidates(given: Candidates) -> list[Candidate | CandidateRef]:
    """Whoever holds these keeps their in-memory media alive."""
    if isinstance(given, str | bytes | os.PathLike):
        raise InputError("The candidates must be a list. To search a folder, use Library.")
    listed = list(islice(given, MAX_CANDIDATES + 1))
    if len(listed) > MAX_CANDIDATES:
        raise InputError(f"There are more candidates than the limit of {MAX_CANDIDATES:,}. Pass the best ones only.")
    return [one if isinstance(one, Candidate | CandidateRef) else Candidate(one) for one in listed]


def as_items(candidates: list[Candidate | CandidateRef], settings: Settings) -> list[CandidateRef]:
    kinds = {(c.score is not None, c.distance is not None) for c in candidates if isinstance(c, Candidate)}
    if len(kinds) > 1 or (True, True) in kinds:
        raise InputError("Give every candidate a score, or every candidate a distance, or none of them either.")
    return [c if isinstance(c, CandidateRef) else _item(c, place, settings) for place, c in enumerate(candidates)]


def text_items(media: CandidateRef, texts: Iterable[str]) -> Iterable[CandidateRef]:
    if isinstance(texts, str):
        raise InputError("The texts must be a list.")
    return (replace(media, id=text, text=text, score=None) for text in texts)


def _item(candidate: Candidate, place: int, settings: Settings) -> CandidateRef:
    source, media = reference(candidate, fetch_urls=settings.fetch_urls), candidate.media
    name = os.fspath(media) if isinstance(media, str | os.PathLike) else ""
    named = name and len(name) < LONGEST_PATH and (not source.startswith("memory:") or name.startswith("http"))
    score = candidate.score if candidate.distance is None else -candidate.distance
    numbers = [None if number is None else float(number) for number in (score, candidate.start, candidate.end)]
    return CandidateRef(
        str(candidate.id) if candidate.id is not None else name if named else f"#{place}", source, *numbers
    )  # type: ignore[arg-type]
