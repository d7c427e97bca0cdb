"""Find out what kind of media each candidate is."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from askrank.media.read import is_video
from askrank.media.sources import is_in_memory
from askrank.values.candidate import CandidateRef, Skipped
from askrank.values.errors import MediaError


def with_kinds(candidates: Sequence[CandidateRef], wanted: int) -> tuple[list[CandidateRef], list[Skipped]]:
    """Open the header of each file whose kind is not known yet, and set aside those that are no media. It blocks.

    Media in memory is opened only among the first `wanted`, since opening it may mean a download.
    """
    good: list[CandidateRef] = []
    skipped = []
    is_a_video = cache(is_video)
    for candidate in candidates:
        if candidate.kind or (len(good) >= wanted and is_in_memory(candidate.source)):
            good.append(candidate)
            continue
        try:
            good.append(replace(candidate, kind="video" if is_a_video(candidate.source) else "picture"))
        except MediaError as error:
            skipped.append(Skipped(candidate.id, str(error)))
    return good, skipped
