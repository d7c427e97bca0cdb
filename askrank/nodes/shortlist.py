"""Choose the close calls."""

import asyncio

from askrank.inference.context import Context
from askrank.scoring.selection import count_looks
from askrank.values.state import FullState, Plan, State, Update
from askrank.values.weights import FitKey


async def shortlist(state: FullState, context: Context) -> Update:
    """Find the weights for this kind of run, and decide how many candidates are looked at."""
    fit_key = await _fit_key(state, context)
    params = await asyncio.to_thread(context.fusion_store.find, fit_key, context.settings)
    scores = [candidate.score or 0.0 for candidate in state.candidates]
    counts = count_looks(scores, params, context.settings, context.limit)

    notes = list(state.notes)
    total = len(state.candidates) + len(state.rest)
    if context.settings.only_matches and counts.looks < min(context.limit or total, total):
        notes.append(f"Only the first {counts.looks} candidates were checked. Raise max_looks to check more.")
    return {"plan": Plan(fit_key, params, counts), "notes": notes}


async def _fit_key(state: State, context: Context) -> FitKey:
    """What the weights for such a run are filed under."""
    first_stage: str = state.first_stage or "order"
    if first_stage == "encoder":
        first_stage = (await context.card("encoder")).name
    leader_kind = state.candidates[0].kind if state.candidates else None
    return FitKey(
        recipe=context.fusion_store.recipe,
        model=await context.models.name(),
        first_stage=first_stage,
        media=leader_kind or "picture",
        ranks="media" if isinstance(state.query, str) else "texts",
    )
