"""Read the model's answers, and turn the closed ones into signals."""

import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import replace

from askrank.values.ranking import Evidence
from askrank.values.signals import PHRASES, WEAKEST, WHOLE
from askrank.values.state import Look

UNCERTAIN = "Uncertain"

_DECIDED = math.log(0.7 / 0.3)


def closed_answer(log_odds: float | None) -> str:
    """Yes, no or Uncertain. Between 30% and 70%, the model has not decided."""
    if log_odds is None or abs(log_odds) < _DECIDED:
        return UNCERTAIN
    return "yes" if log_odds > 0 else "no"


def is_uncertain(answer: str) -> bool:
    """Whether the whole answer is that word, in any case and punctuation. "The man looks uncertain" is an answer."""
    return re.findall(r"[^\W_]+", answer.casefold()) in ([], ["uncertain"])


def with_answer_signals(look: Look) -> Look:
    """Mark the Uncertain answers, and add the signals that the closed answers make."""
    marked = tuple(replace(evidence, uncertain=is_uncertain(evidence.answer)) for evidence in look.evidence)
    closed = [evidence for evidence in marked if evidence.log_odds is not None]
    return replace(look, evidence=marked, signals=look.signals | _signals(closed))


def _signals(closed: Sequence[Evidence]) -> dict[str, float]:
    if not closed:
        return {}
    whole = [_value(evidence) for evidence in closed if evidence.phrase is None]
    phrases = [_value(evidence) for evidence in closed if evidence.phrase is not None] or whole
    return {WHOLE: statistics.fmean(whole or phrases), PHRASES: statistics.fmean(phrases), WEAKEST: min(phrases)}


def _value(evidence: Evidence) -> float:
    return 0.0 if evidence.uncertain else evidence.log_odds or 0.0
