"""VISA's signal: a text model's score of the query against what was said about each candidate."""

from askrank.inference.context import Context
from askrank.scoring.fusion import z_scores
from askrank.values.state import Look, State, Update

TEXT = "text"


async def score_text(state: State, context: Context) -> Update:
    """Score each contender. The scores are standardised, so that one weight suits any scorer's scale."""
    contenders = state.seen()
    by_text: dict[str, dict[str, str]] = {}
    for key, (candidate, look) in contenders.items():
        if said := abstraction(look):
            by_text.setdefault(state.parsed_for(candidate).subject, {})[key] = said
    scores: dict[str, float] = {}
    for text, abstractions in by_text.items():
        scores |= zip(abstractions, await context.score("scorer", text, list(abstractions.values())), strict=True)
    values = zip(scores, z_scores(list(scores.values()), len(scores)), strict=True)
    return {"looks": {key: contenders[key][1].with_signals({TEXT: value}) for key, value in values}}


def abstraction(look: Look) -> str:
    """All that was said about a candidate. The answers come first, because a scorer cuts a long text at its end."""
    answers = [evidence.answer for evidence in look.evidence if evidence.log_odds is None and not evidence.uncertain]
    return " ".join([*answers, look.description]).strip()
