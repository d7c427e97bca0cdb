"""Whether a result shows what was asked at all."""

import math
from collections.abc import Iterable

from askrank.scoring.fusion import Signals
from askrank.values.candidate import CandidateRef
from askrank.values.ranking import Evidence, Result
from askrank.values.signals import BIAS, FIRST_STAGE, LIKENESS, WEAKEST, WHOLE
from askrank.values.state import Look, State
from askrank.values.weights import FusionParams

_BEYOND_DOUBT = math.log(0.95 / 0.05)
_A_MISSING_WORD = {"picture": 1.0, "video": -0.5}
"""In logits. Photos' captions are detailed, so the threshold that is fitted to them is too high for a short query.
Clips' captions are vague, and theirs is too low for one, to which the model says yes readily."""


def judged(candidate: CandidateRef, look: Look, state: State) -> tuple[dict[str, float], bool | None]:
    """The candidate's signals, and its verdict, which is None where the models cannot tell."""
    signals = {FIRST_STAGE: candidate.score or 0.0} | look.signals
    if WHOLE not in signals:
        return signals, None
    query = state.parsed_for(candidate)
    if state.first_stage == "encoder" and query.language_supported and not query.is_question and not query.names:
        signals[LIKENESS] = likeness(signals[FIRST_STAGE], len(query.subject.split()), state.plan.fit_key.media)
    if not is_match(signals, state.plan.params):
        # A "no" to words that the models cannot read says nothing about the picture.
        return signals, False if query.language_supported else None
    # The threshold lets much doubt pass, but doubt alone confirms nothing.
    is_confirmed = LIKENESS in signals or "yes" in _answers(look.evidence)
    return signals, True if is_confirmed else None


def doubts(refused: Iterable[Result]) -> list[str]:
    """A note, if the evidence alone would puzzle a reader: yes throughout, and still no match."""
    if any(_answers(result.evidence) == {"yes"} and LIKENESS in result.signals for result in refused):
        return ["The model answered yes without being sure, and the encoder finds that candidate too unlike the query."]
    return []


def likeness(logit: float, words: int, media: str) -> float:
    """The encoder's logit, adjusted so that the threshold for `media` holds for a query of few words too."""
    return logit + _A_MISSING_WORD[media] * max(5 - words, 0)


def is_match(signals: Signals, weights: FusionParams) -> bool:
    """The encoder has its say only while the model has any doubt."""
    answers = signals.get(WHOLE, 0.0), signals.get(WEAKEST, 0.0)
    sure = min(answers) > _BEYOND_DOUBT or max(answers) < -_BEYOND_DOUBT
    verdict = (LIKENESS in signals and not sure and weights.encoder_verdict) or weights.verdict
    return sum(weight * signals.get(name, 0.0) for name, weight in verdict.items()) + verdict.get(BIAS, 0.0) > 0


def _answers(evidence: Iterable[Evidence]) -> set[str]:
    return {one.answer for one in evidence if one.log_odds is not None}
