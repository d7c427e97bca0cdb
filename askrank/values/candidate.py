"""What a caller hands in, and the plain form in which the graph carries it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from PIL.Image import Image

Content: TypeAlias = "str | PathLike[str] | bytes | Image"
Media: TypeAlias = "Content | Callable[[], Content]"

FirstStage: TypeAlias = Literal["encoder", "scores", "order"]
"""Where the first ranking came from: askrank's own encoder, another system's scores, or the list's order alone."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A picture or video: a path, bytes, a PIL image, base64, a data URI, or a function that returns one of these.

    Give a `score` (higher is better, on any scale) or a `distance` (lower is better) from your own first stage.
    `start` and `end` are seconds, and pick a span of a video.
    """

    media: Media = field(repr=False)
    score: float | None = None
    distance: float | None = None
    id: str | None = None
    start: float | None = None
    end: float | None = None


@dataclass(frozen=True)
class CandidateRef:
    """A candidate in the graph's state."""

    id: str
    source: str
    """What `askrank.media.sources.open_source` opens: a path, a data URI, or a reference to media held in memory."""
    score: float | None = None
    start: float | None = None
    end: float | None = None
    digest: str | None = None
    """The hash of the content, where it is known already."""
    text: str | None = None
    """Set when texts are ranked: every item then has the same source and a text of its own."""
    times: tuple[float, ...] = ()
    """The span's key frames in seconds, where the encoder has seen them."""
    video: bool = False
    """Set by the shortlist."""
    position: int = 0
    """Its place in the list that was handed in."""

    @property
    def media(self) -> str:
        """What the prompts call it."""
        return "video" if self.video else "picture"


@dataclass(frozen=True)
class Skipped:
    """A file that could not be read, or a candidate whose model call failed."""

    id: str
    reason: str
