"""Fitted numbers: how signals are fused, who is a contender, and what counts as a match."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class FitKey:
    """What a set of weights was fitted for."""

    recipe: str = ""
    model: str = ""
    first_stage: str = "order"
    """An encoder's name, "scores" or "order"."""
    media: str = "picture"
    """Or "video", as the leader is."""
    ranks: str = "media"
    """Or "texts"."""


@dataclass(frozen=True)
class FusionParams:
    fusion: dict[str, float] = field(default_factory=dict)
    verdict: dict[str, float] = field(default_factory=dict)
    """A result matches if its signals, weighted with these and with `bias` added, sum to more than zero."""
    margin: float | None = None
    """In the encoder's logits. Without one, the first `max_looks` are all contenders."""
    max_looks: int = 5
    logits: bool = False
    """Whether the first stage's weight is for an encoder's own logits, rather than for standard scores."""
    encoder_verdict: dict[str, float] = field(default_factory=dict)
    """Takes the place of `verdict` for a result that has the encoder's `likeness` too."""
