"""What a query returns."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any, overload

from pydantic import TypeAdapter

from askrank.values.candidate import Skipped
from askrank.values.steps import Step


@dataclass(frozen=True)
class Evidence:
    """One question and what the model answered. An Uncertain answer is kept here and counts for nothing."""

    question: str
    answer: str
    uncertain: bool = False
    phrase: str | None = None
    """The key phrase that the question is about; None for a question about the whole query or the whole picture."""
    log_odds: float | None = None
    """Of yes against no, for a closed question."""


@dataclass(frozen=True)
class Region:
    """A detected object that counted towards a score. The box is left, top, right, bottom, each from 0 to 1."""

    label: str
    box: tuple[float, float, float, float]
    weight: float
    time: float | None = None


@dataclass(frozen=True)
class Skeletons:
    """The `mmi` recipe's answers about the text and about the media, and the terms that both hold."""

    text: tuple[Evidence, ...]
    media: tuple[Evidence, ...]
    shared: tuple[str, ...]


@dataclass(frozen=True)
class Result:
    """One ranked candidate."""

    id: str
    rank: int
    first_rank: int
    score: float
    """From 0 to 1. It never rises with rank."""
    match: bool | None = None
    """Whether it shows what was asked. None if it was not looked at, or if the models cannot tell."""
    start: float | None = None
    end: float | None = None
    evidence: tuple[Evidence, ...] = ()
    failed: str | None = None
    """Why the model's look at it failed. It is then ranked by the first stage alone."""
    signals: dict[str, float] = field(default_factory=dict)
    """Each signal as measured."""
    parts: dict[str, float] = field(default_factory=dict)
    """Each signal's weighted part in the fused score. Empty for a result that was no contender."""
    skeletons: Skeletons | None = None
    regions: tuple[Region, ...] = ()
    source: str = field(default="", repr=False)
    """Where the media is, for `askrank.media.sources.open_source`."""
    position: int = 0
    """Its place in the list of candidates that was handed in."""


@dataclass(frozen=True)
class Ranking(Sequence[Result]):
    """The results, best first, and how they came about."""

    query: str
    results: tuple[Result, ...] = ()
    seconds: float = 0.0
    skipped: tuple[Skipped, ...] = ()
    failed: tuple[Skipped, ...] = ()
    """Candidates whose model calls failed, including any that are not among the results returned."""
    looks: int = 0
    """How many candidates the vision model looked at."""
    found: bool | None = None
    """True if a result matches; False if every one that was looked at does not; None if that is not known."""
    weights: dict[str, float] = field(default_factory=dict)
    """The signals that were fused, each with its weight."""
    models: dict[str, str] = field(default_factory=dict)
    """By role, each model that was used, as name@revision."""
    notes: tuple[str, ...] = ()
    steps: tuple[Step, ...] = field(default=(), repr=False, compare=False)
    candidates: tuple[Any, ...] = field(default=(), repr=False, compare=False)
    """As they were handed in. Holding them keeps in-memory media there for a report."""

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Result]: ...
    def __getitem__(self, index: int | slice) -> Result | Sequence[Result]:
        return self.results[index]

    def __len__(self) -> int:
        return len(self.results)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Ranking":
        """Read the graph's output."""
        return _reader().validate_python(values)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "query": self.query,
            "seconds": round(self.seconds, 3),
            "skipped": [asdict(skipped) for skipped in self.skipped],
            "results": [{k: v for k, v in asdict(result).items() if k != "source"} for result in self.results],
            "failed": [asdict(failed) for failed in self.failed],
            "looks": self.looks,
            "found": self.found,
            "weights": self.weights,
            "models": self.models,
            "notes": list(self.notes),
        }

    def _repr_html_(self) -> str:
        from askrank.trace.report import notebook_view

        return notebook_view(self)


@cache
def _reader() -> TypeAdapter[Ranking]:
    return TypeAdapter(Ranking)
