"""Read the model's answers, and turn the closed ones into signals."""

import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import replace

from askrank.values.errors import ModelError
from askrank.values.ranking import Evidence
from askrank.values.signals import CONDITIONS, INSTRUCTION, PHRASES, WEAKEST, WHOLE
from askrank.values.state import Look, State

UNCERTAIN = "Uncertain"
_DECIDED = math.log(0.7 / 0.3)
SURE = math.log(0.95 / 0.05)


def closed_answer(log_odds: float | None) -> str:
    """Yes, no or Uncertain. Between 30% and 70%, the model has not decided."""
    if log_odds is None or abs(log_odds) < _DECIDED:
        return UNCERTAIN
    return "yes" if log_odds > 0 else "no"


def is_uncertain(answer: str) -> bool:
    """Whether the whole answer is that word, in any case and punctuation. "The man looks uncertain" is an answer."""
    return re.findall(r"[^\W_]+", answer.casefold()) in ([], ["uncertain"])


def support(evidence: Evidence) -> float:
    """The log-odds that an answer is the one that the query wants. Zero if it is Uncertain."""
    log_odds = 0.0 if evidence.uncertain else evidence.log_odds or 0.0
    return log_odds if evidence.wanted else -log_odds


def is_against(evidence: Evidence) -> bool:
    """Whether it is a yes or a no, and not the one that the query wants."""
    return evidence.answer == ("no" if evidence.wanted else "yes") and not evidence.is_preference


def refuse_if_all_failed(state: State, at_least: int) -> None:
    """Raise ModelError if so many looks have failed, and none has worked."""
    failures = [look.failed for look in state.looks.values() if look.failed]
    if len(failures) >= at_least and not state.seen():
        raise ModelError(f"Every call to the model failed, so nothing was reranked. {failures[0]}")


def with_answer_signals(look: Look) -> Look:
    """Mark the Uncertain answers, and add the signals that the closed answers make."""
    marked = tuple(replace(evidence, uncertain=is_uncertain(evidence.answer)) for evidence in look.evidence)
    closed = [evidence for evidence in marked if evidence.log_odds is not None]
    preferences = [support(evidence) for evidence in closed if evidence.is_preference]
    about_the_query = [evidence for evidence in closed if not evidence.is_preference]

    has_conditions = any(evidence.condition is not None for evidence in about_the_query)
    signals = _condition_signals(about_the_query) if has_conditions else _description_signals(about_the_query)
    if preferences:
        signals[INSTRUCTION] = _log_chance_of_all(preferences)
    return replace(look, evidence=marked, signals=look.signals | signals)


def _description_signals(closed: Sequence[Evidence]) -> dict[str, float]:
    if not closed:
        return {}
    whole = [support(evidence) for evidence in closed if evidence.phrase is None]
    phrases = [support(evidence) for evidence in closed if evidence.phrase is not None] or whole
    return {WHOLE: statistics.fmean(whole or phrases), PHRASES: statistics.fmean(phrases), WEAKEST: min(phrases)}


def _condition_signals(closed: Sequence[Evidence]) -> dict[str, float]:
    """Apply the query's logic to the answers. A question that a person added is one more condition."""
    by_condition: dict[int | str, list[Evidence]] = {}
    for evidence in closed:
        by_condition.setdefault(evidence.question if evidence.condition is None else evidence.condition, []).append(
            evidence
        )
    values = [_support_for_condition(answers) for answers in by_condition.values()]
    # The whole query holds as far as its weakest condition does.
    return {WHOLE: min(values), CONDITIONS: _log_chance_of_all(values)}


def _support_for_condition(answers: Sequence[Evidence]) -> float:
    """The model and the detector have an equal say on each thing. Any wanted one will do, and no unwanted one."""
    things = {evidence.phrase for evidence in answers}
    values = [statistics.fmean(support(one) for one in answers if one.phrase == thing) for thing in things]
    return max(values) if answers[0].wanted else min(values)


def _log_chance_of_all(log_odds: Sequence[float]) -> float:
    return sum(min(value, 0.0) - math.log1p(math.exp(-abs(value))) for value in log_odds)
