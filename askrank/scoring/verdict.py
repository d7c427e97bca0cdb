"""The chance that a candidate shows what was asked, and the verdict that follows from it."""

from dataclasses import dataclass

from askrank.scoring.answers import SURE, support
from askrank.scoring.fusion import Signals
from askrank.values.candidate import CandidateRef
from askrank.values.ranking import Evidence
from askrank.values.signals import BIAS, FIRST_STAGE, LIKENESS, PHRASES, WEAKEST, WHOLE
from askrank.values.state import Look, State
from askrank.values.weights import FusionParams

_ENCODERS_QUESTION = "Does the encoder find it like the query?"


@dataclass(frozen=True)
class Judgement:
    signals: dict[str, float]
    evidence: tuple[Evidence, ...]
    logit: float | None
    """The log-odds that it shows what was asked, less those of the threshold. None if nothing can be said."""
    match: bool | None


def judge(candidate: CandidateRef, look: Look, state: State) -> Judgement:
    """Weigh what is known of a candidate. One that was not looked at has the encoder's estimate, and no verdict."""
    signals = _first_stage_signals(candidate, state) | look.signals
    params = state.plan.params
    if WHOLE not in signals:
        return Judgement(
            signals, look.evidence, verdict_logit(signals, params) if _encoder_counts(signals, params) else None, None
        )

    if _is_the_wrong_kind(candidate, state):
        row = Evidence(f"Is it a {state.parsed_for(candidate).kind}?", "no", by="file")
        return Judgement(signals, (*look.evidence, row), min(verdict_logit(signals, params), -SURE), False)

    logit = min([verdict_logit(signals, params), *_vetoes(look, state)])
    evidence = look.evidence
    if _encoder_counts(signals, params):
        evidence += _encoders_say(signals, logit > 0, look, params)
    # A "no" to words that the models cannot read says nothing about the picture.
    can_tell = logit > 0 or state.parsed_for(candidate).language_supported
    return Judgement(signals, evidence, logit, logit > 0 if can_tell else None)


def verdict_logit(signals: Signals, params: FusionParams) -> float:
    """The weighted sum that decides the verdict: a match if it is above zero."""
    weights = params.encoder_verdict if _encoder_counts(signals, params) else params.verdict
    return sum(weight * signals.get(name, 0.0) for name, weight in weights.items()) + weights.get(BIAS, 0.0)


def has_a_chance(candidate: CandidateRef, state: State) -> bool:
    """Whether a sure yes would make it a match. Only its kind or the encoder's doubt can stand against that."""
    if _is_the_wrong_kind(candidate, state):
        return False
    signals = _first_stage_signals(candidate, state)
    sure_yes = dict.fromkeys((WHOLE, PHRASES, WEAKEST), SURE)
    params = state.plan.params
    return not _encoder_counts(signals, params) or verdict_logit(signals | sure_yes, params) > 0


def _is_the_wrong_kind(candidate: CandidateRef, state: State) -> bool:
    """Whether the query wants a video, and this is none. A list with no video at all may hold frames of one."""
    query = state.parsed.get(state.text_for(candidate))
    return bool(query and query.kind and query.kind == state.candidates[0].kind != candidate.kind)


def _encoder_counts(signals: Signals, params: FusionParams) -> bool:
    return LIKENESS in signals and bool(params.encoder_verdict)


def _first_stage_signals(candidate: CandidateRef, state: State) -> dict[str, float]:
    """The encoder's logit counts as `likeness` only for the plain descriptions that its threshold was fitted to."""
    signals = {FIRST_STAGE: candidate.score or 0.0}
    query = state.parsed.get(state.text_for(candidate))
    if not query or state.first_stage != "encoder" or state.conditions:
        return signals
    if query.language_supported and not (query.is_question or query.names):
        signals[LIKENESS] = signals[FIRST_STAGE]
    return signals


def _vetoes(look: Look, state: State) -> list[float]:
    """The sure answers against a negation or a count."""
    with_veto = {index for index, condition in enumerate(state.conditions) if condition.has_veto}
    against = [support(evidence) for evidence in look.evidence if evidence.condition in with_veto]
    return [value for value in against if value <= -SURE]


def _encoders_say(signals: Signals, is_match: bool, look: Look, params: FusionParams) -> tuple[Evidence, ...]:
    """A row of evidence for the encoder, where the answers alone would not explain the verdict."""
    answers = [support(one) for one in look.evidence if one.log_odds is not None and not one.is_preference]
    if all(value > 0 if is_match else value < 0 for value in answers):
        return ()
    is_like = verdict_logit({LIKENESS: signals[LIKENESS]}, params) > 0
    return (Evidence(_ENCODERS_QUESTION, "yes" if is_like else "no", by="encoder"),) if is_like == is_match else ()
