"""Decide whether to look at more candidates."""

import asyncio
from dataclasses import replace

from askrank.inference.context import Context
from askrank.media.opening import with_kinds
from askrank.scoring.selection import count_further
from askrank.scoring.verdict import has_a_chance, judge
from askrank.values.candidate import CandidateRef
from askrank.values.state import FullState, Update


async def look_further(state: FullState, context: Context) -> Update:
    """Extend the looks by another round, while there are too few matches and the next candidates have a real chance."""
    counts = state.plan.counts
    verdicts = [judge(state.candidates[index], state.looks[str(index)], state).match for index in range(counts.looks)]
    num_more = count_further(verdicts, context.settings, context.limit)

    num_borrowed = max(counts.looks + num_more - len(state.candidates), 0)
    candidates = [*state.candidates, *(CandidateRef(**fields) for fields in state.rest[:num_borrowed])]
    next_ones = [one for one in candidates[counts.looks : counts.looks + num_more] if has_a_chance(one, state)]
    if not next_ones:
        return {}

    opened, unreadable = await asyncio.to_thread(with_kinds, next_ones, len(next_ones))
    candidates[counts.looks : counts.looks + len(next_ones)] = opened
    looks = counts.looks + len(opened)
    detailed = looks if state.plan.params.weighs_phrases or context.settings.only_matches else counts.detailed
    return {
        "plan": replace(state.plan, counts=replace(counts, looks=looks, detailed=detailed)),
        "candidates": candidates,
        "rest": state.rest[num_borrowed:],
        "skipped": [*state.skipped, *unreadable],
    }
