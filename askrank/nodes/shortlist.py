"""Choose the close calls."""

import asyncio
from dataclasses import replace

from askrank.inference.context import Context
from askrank.query.parsing import query_type
from askrank.questions.counting import is_detectable
from askrank.scoring.selection import count_looks
from askrank.values.state import Plan, State, Update
from askrank.values.weights import FitKey


async def shortlist(state: State, context: Context) -> Update:
    """Find the weights for this kind of run, and decide how many candidates are looked at."""
    parsed = state.parsed
    if isinstance(state.query, str) and await _is_for_the_detector(state, context):
        parsed = {state.query: replace(parsed[state.query], is_detectable=True)}
    fit_key = await _fit_key(state.model_copy(update={"parsed": parsed}), context)
    params = await asyncio.to_thread(context.fusion_store.find, fit_key, context.settings)
    scores = [candidate.score or 0.0 for candidate in state.candidates]
    return {
        "parsed": parsed,
        "plan": Plan(fit_key, params, count_looks(scores, params, context.settings, context.limit)),
    }


async def _is_for_the_detector(state: State, context: Context) -> bool:
    if state.conditions or context.settings.max_looks == 0 or not state.candidates:
        return False
    leader = state.candidates[0]
    return leader.kind == "picture" and await is_detectable(state.parsed_for(leader).subject, context)


async def _fit_key(state: State, context: Context) -> FitKey:
    """What the weights for such a run are filed under."""
    first_stage: str = state.first_stage or "order"
    if first_stage == "encoder":
        first_stage = (await context.card("encoder")).name
    leader = state.candidates[0] if state.candidates else None
    return FitKey(
        recipe=context.fusion_store.recipe,
        model=await context.models.name(),
        first_stage=first_stage,
        media=(leader and leader.kind) or "picture",
        ranks="media" if isinstance(state.query, str) else "texts",
        query=query_type(state.parsed_for(leader), state.conditions) if leader else "sentence",
    )
