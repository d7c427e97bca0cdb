"""The first stage, as the graph sees it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from askrank.values.candidate import CandidateRef, FirstStage, Kind, Skipped
from askrank.values.conditions import SearchTerms
from askrank.values.errors import InputError


@dataclass(frozen=True)
class Filter:
    """Which files a retriever may return."""

    ids: Collection[str] | None = None
    kind: Kind | None = None


@dataclass(frozen=True)
class Retrieval:
    """What a first stage found."""

    candidates: list[CandidateRef]
    """Best first, each with a finite score."""
    first_stage: FirstStage
    skipped: Sequence[Skipped] = ()
    notes: Sequence[str] = ()
    incomplete: str | None = None
    """Why a closer candidate may be missing."""


class Retriever(Protocol):
    """Finds candidates in a collection. A `Library` has one; a run without one orders the candidates it was given."""

    async def retrieve(self, terms: SearchTerms, n: int, where: Filter) -> Retrieval:
        """The best `n` candidates that pass the filter."""


def refuse_if_none_readable(num_readable: int, skipped: Sequence[Skipped]) -> None:
    """Raise InputError if every candidate was skipped. An empty ranking would pass for "nothing matches"."""
    if skipped and not num_readable:
        raise InputError(f"None of the candidates can be read. {skipped[0].id}: {skipped[0].reason}")
