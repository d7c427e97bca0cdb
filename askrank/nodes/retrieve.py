"""The first stage: get the candidates in their first order."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from askrank.inference.context import Context
from askrank.inference.retriever import Filter, Retrieval, refuse_if_none_readable
from askrank.media.opening import with_kinds
from askrank.scoring.first_stage import given_first_stage, in_order
from askrank.scoring.ranking import first_stage_results
from askrank.scoring.selection import count_movable
from askrank.values.candidate import CandidateRef, Skipped
from askrank.values.events import Retrieved
from askrank.values.ranking import Ranking
from askrank.values.state import State, Update


async def retrieve(state: State, context: Context) -> Update:
    """Search the library, or order the given candidates. Those that cannot move are set aside as `rest`."""
    settings = context.settings
    num_movable = count_movable(settings, context.limit)
    if context.retriever:
        [query] = state.parsed.values()
        found = await context.retriever.retrieve(query, max(num_movable, context.limit or 0), Filter())
    else:
        found = await _order_given(state, context)
    refuse_if_none_readable(len(found.candidates), found.skipped)

    first_results = first_stage_results(found.candidates[: context.limit or settings.k], settings.k)
    context.emit(Retrieved(Ranking(state.label, first_results, skipped=tuple(found.skipped))))

    movable, rest = found.candidates[:num_movable], found.candidates[num_movable:]
    return {
        "candidates": movable,
        "rest": rest[: context.limit],
        "parsed": {state.text_for(candidate): state.parsed_for(candidate) for candidate in movable},
        "first_stage": found.first_stage,
        "skipped": list(dict.fromkeys(found.skipped)),
        "incomplete": found.incomplete,
        "notes": list(found.notes),
    }


async def _order_given(state: State, context: Context) -> Retrieval:
    """Order the candidates by their own scores, as they are listed, or else by the encoder."""
    candidates, lacking = _paired_with_media(state)
    first_stage = given_first_stage(candidates, state.first_stage)
    unreadable: Sequence[Skipped] = []
    if first_stage is None:
        subjects = [state.parsed_for(candidate).subject for candidate in candidates]
        candidates, unreadable = await context.dense.score(candidates, subjects)
    candidates = in_order(candidates, first_stage or "encoder")

    settings = context.settings
    most_looks = max(settings.max_looks or context.fusion_store.cautious.max_looks, settings.explain)
    most_looks = count_movable(settings, context.limit) if settings.only_matches else most_looks
    candidates, unopened = await asyncio.to_thread(with_kinds, candidates, most_looks)
    return Retrieval(candidates, first_stage or "encoder", skipped=[*lacking, *unreadable, *unopened])


def _paired_with_media(state: State) -> tuple[list[CandidateRef], list[Skipped]]:
    """Each candidate with the media that is looked at: the query's, or if it has none, the candidate's own."""
    query = state.query
    if isinstance(query, str):
        lacking = [
            Skipped(one.id, "it has no picture or video to look at") for one in state.candidates if not one.source
        ]
        return [candidate for candidate in state.candidates if candidate.source], lacking
    paired = [
        replace(text, source=query.source, kind=None, start=query.start, end=query.end) if not text.source else text
        for text in state.candidates
    ]
    return paired, []
