"""The first stage: get the candidates in their first order."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from askrank.inference.context import Context
from askrank.inference.retriever import Filter, Retrieval, Retriever, refuse_if_none_readable
from askrank.media.opening import with_kinds
from askrank.query.search_terms import search_terms
from askrank.scoring.first_stage import given_first_stage, in_order
from askrank.scoring.ranking import first_stage_results
from askrank.scoring.selection import count_looks, count_movable, count_retrieved
from askrank.values.candidate import CandidateRef, Kind, Skipped
from askrank.values.events import Retrieved
from askrank.values.ranking import Ranking
from askrank.values.state import State, Update


async def retrieve(state: State, context: Context) -> Update:
    """Search the library, or order the given candidates. Those past the first `k` are set aside as `rest`."""
    settings = context.settings
    num_movable = count_movable(settings, context.limit)
    found = await (_search(context.retriever, state, context) if context.retriever else _order_given(state, context))

    first_results = first_stage_results(found.candidates[: context.limit or settings.k], settings.k)
    context.emit(Retrieved(Ranking(state.label, first_results, skipped=tuple(found.skipped))))

    movable, rest = found.candidates[:num_movable], found.candidates[num_movable:]
    may_be_looked_at = found.candidates if settings.only_matches else movable
    return {
        "candidates": movable,
        "rest": rest if settings.only_matches else rest[: context.limit],
        "parsed": {state.text_for(candidate): state.parsed_for(candidate) for candidate in may_be_looked_at},
        "first_stage": found.first_stage,
        "skipped": list(dict.fromkeys(found.skipped)),
        "incomplete": found.incomplete,
        "notes": list(found.notes),
    }


async def _search(retriever: Retriever, state: State, context: Context) -> Retrieval:
    """Ask a library's retriever for the candidates."""
    [query] = state.parsed.values()
    count = count_retrieved(context.settings, context.limit)
    found = await retriever.retrieve(search_terms(query, state.conditions), count, Filter(kind=query.kind))
    if query.kind and not found.candidates:
        return replace(found, notes=[*found.notes, f"The query asks for a {query.kind}, and there is none."])
    return replace(found, candidates=[replace(one, position=index) for index, one in enumerate(found.candidates)])


async def _order_given(state: State, context: Context) -> Retrieval:
    """Order the candidates by their own scores, as they are listed, or else by the encoder."""
    candidates, lacking = _paired_with_media(state)
    first_stage = given_first_stage(candidates, state.first_stage)
    unreadable: Sequence[Skipped] = []
    if first_stage is None:
        searches = [search_terms(state.parsed_for(candidate), state.conditions) for candidate in candidates]
        candidates, unreadable = await context.dense.score(candidates, searches)
    candidates = in_order(candidates, first_stage or "encoder")

    # Media in memory is opened only as far as the first round may look, unless its kind decides the order.
    kind = state.parsed[state.query].kind if isinstance(state.query, str) else None
    scores = [0.0] * len(candidates)
    first_round = count_looks(scores, context.fusion_store.cautious, context.settings, context.limit).looks
    candidates, unopened = await asyncio.to_thread(
        with_kinds, candidates, len(candidates) if kind else max(first_round, 1)
    )
    skipped = [*lacking, *unreadable, *unopened]
    refuse_if_none_readable(len(candidates), skipped)
    return Retrieval(_of_kind_first(candidates, kind), first_stage or "encoder", skipped)


def _of_kind_first(candidates: list[CandidateRef], kind: Kind | None) -> list[CandidateRef]:
    """For "videos of dogs", put the videos first. Every candidate that was given is returned, so the others follow."""
    wanted = [candidate for candidate in candidates if kind and candidate.kind == kind]
    if not wanted:
        return candidates
    lowest = wanted[-1].score or 0.0
    return wanted + [replace(one, score=min(one.score or 0.0, lowest)) for one in candidates if one.kind != kind]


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
