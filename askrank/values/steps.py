"""The record of one step of the graph, and of the model calls made in it."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Call:
    """One request to a model, as sent, and its reply, as received."""

    model: str
    kind: Literal["check", "likelihood", "write", "score"]
    prompt: str
    reply: str
    value: float | None = None
    """The log-odds, log-probability or score that was read."""
    tokens_in: int = 0
    tokens_out: int = 0
    seconds: float = 0.0
    """Of the whole batch of requests that this one went in."""
    cached: bool = False
    retries: int = 0
    error: str | None = None


@dataclass(frozen=True)
class Step:
    """A node has ended. `input` and `output` hold plain JSON values."""

    node: str
    started: float
    """Seconds since the epoch."""
    seconds: float
    item: str | None = None
    """The candidate's id, for a step that runs once per candidate."""
    input: dict[str, Any] = field(default_factory=dict)
    output: dict[str, Any] = field(default_factory=dict)
    calls: tuple[Call, ...] = ()
    error: str | None = None
