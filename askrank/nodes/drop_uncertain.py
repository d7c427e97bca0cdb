"""Mark the answers that count for nothing, and turn the other closed answers into signals."""

import math
import re
import statistics
from dataclasses import replace

from askrank.inference.context import Context
from askrank.values.errors import ModelError
from askrank.values.ranking import Evidence
from askrank.values.state import Look, State, Update

UNCERTAIN = "Uncertain"
WHOLE, PHRASES, WEAKEST = "whole", "phrases", "weakest"

_SURE = math.log(0.7 / 0.3)


async def drop_uncertain(state: State, context: Context) -> Update:
    """An Uncertain answer stays in the evidence, marked."""
    failures = [look.failed for look in state.looks.values() if look.failed]
    if failures and not state.seen():
        raise ModelError(f"Every call to the model failed, so nothing was reranked. {failures[0]}")
    looks = {key: with_answer_signals(look) for key, (_, look) in state.seen().items()}
    dropped = [
        {"id": state.items[int(key)].id, "question": evidence.question, "answer": evidence.answer}
        for key, look in looks.items()
        for evidence in look.evidence
        if evidence.uncertain
    ]
    return {"looks": looks, "dropped": dropped}


def closed_answer(log_odds: float | None) -> str:
    """Between 30% and 70%, the model has not decided."""
    return UNCERTAIN if log_odds is None or abs(log_odds) < _SURE else "yes" if log_odds > 0 else "no"


def is_uncertain(answer: str) -> bool:
    """The whole answer, whatever its case and punctuation. "The man looks uncertain" is an answer."""
    return re.findall(r"[^\W_]+", answer.casefold()) in ([], ["uncertain"])


def with_answer_signals(look: Look) -> Look:
    """Mark the Uncertain answers, and add the signals that the closed answers make."""
    marked = tuple(replace(evidence, uncertain=is_uncertain(evidence.answer)) for evidence in look.evidence)
    closed = [evidence for evidence in marked if evidence.log_odds is not None]
    whole = [_value(evidence) for evidence in closed if evidence.phrase is None]
    phrases = [_value(evidence) for evidence in closed if evidence.phrase is not None] or whole
    signals = {}
    if closed:
        signals = {WHOLE: statistics.fmean(whole or phrases), PHRASES: statistics.fmean(phrases), WEAKEST: min(phrases)}
    return replace(look, evidence=marked, signals=look.signals | signals)


def _value(evidence: Evidence) -> float:
    return 0.0 if evidence.uncertain else evidence.log_odds or 0.0
