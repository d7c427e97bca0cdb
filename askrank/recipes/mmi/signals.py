"""The contenders' further signals: how alike the skeletons are, and temporal and spatial attention."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from pydantic import TypeAdapter

from askrank.inference.context import Context
from askrank.recipes.mmi.features import detections, frame_vectors, query_vector, region_vectors, sentence_vectors
from askrank.recipes.mmi.matrices import spatial_score, temporal_score
from askrank.recipes.mmi.settings import MmiSettings
from askrank.recipes.mmi.skeletons import said
from askrank.recipes.mmi.terms import terms_of
from askrank.tools.hf.adapter import Balances, read_adapter
from askrank.tools.windows import l2_normalize
from askrank.values.candidate import CandidateRef
from askrank.values.errors import CallError, MediaError
from askrank.values.plain import to_json
from askrank.values.ranking import Skeletons
from askrank.values.state import Look, State, Update

SKELETON, TERMS, TEMPORAL, SPATIAL = "skeleton", "terms", "temporal", "spatial"

_LEAST_DRAWN = 0.05
_SKELETONS = TypeAdapter(Skeletons)


async def compare_skeletons(state: State, context: Context) -> Update:
    """The cosine of the two skeletons' embeddings, and the share of the text's terms that the media's skeleton has."""

    async def compare(candidate: CandidateRef, look: Look) -> Look:
        skeletons = _SKELETONS.validate_python(look.details["skeletons"])
        answers = said(skeletons.media)
        if not answers:
            return look
        query, shown = state.parsed_for(candidate), await context.media_input(candidate)
        text = await sentence_vectors([query.subject, *said(query.answers)], context)
        media = await sentence_vectors(answers, context, shown.digest)
        # The text counts for as much as all the answers about it.
        asked = l2_normalize(text[0] + text[1:].sum(0) / max(len(text) - 1, 1))
        terms = terms_of([query.subject])
        found = len(set(terms) & set(skeletons.shared)) / max(len(terms), 1)
        return look.with_signals({SKELETON: float(asked @ l2_normalize(media.mean(0))), TERMS: found})

    return await _for_contenders(state, compare)


async def attend_in_time(state: State, context: Context) -> Update:
    """The encoder's score, once each key frame is mixed with those that are near it and like it."""
    if not context.wants(TEMPORAL):
        return {}
    balance = (await _balances(context)).temporal if context.wants("matrices") else None

    async def attend(candidate: CandidateRef, look: Look) -> Look:
        frames, query = (
            await frame_vectors(candidate, context),
            await query_vector(state.parsed_for(candidate), context),
        )
        return look.with_signals({TEMPORAL: temporal_score(frames, query, balance)})

    return await _for_contenders(state, attend)


async def attend_in_space(state: State, context: Context) -> Update:
    """The same for detected regions. A candidate that has none gets no signal, which counts as the others' mean."""
    if not context.wants(SPATIAL):
        return {}
    balance = (await _balances(context)).spatial if context.wants("matrices") else None

    async def attend(candidate: CandidateRef, look: Look) -> Look:
        shown = await context.media_input(candidate)
        if not (regions := await detections(shown, context)):
            return look
        features, query = (
            await region_vectors(regions, shown, context),
            await query_vector(state.parsed_for(candidate), context),
        )
        value, shares = spatial_score(regions, features, query, balance)
        counted = [replace(r, weight=share) for r, share in zip(regions, shares, strict=True) if share >= _LEAST_DRAWN]
        return replace(look.with_signals({SPATIAL: value}), details=look.details | {"regions": to_json(counted)})

    return await _for_contenders(state, attend)


async def _balances(context: Context) -> Balances:
    """From the settings, or else as they were fitted with the adapter."""
    settings = context.settings_as(MmiSettings)
    fitted = (await asyncio.to_thread(read_adapter, settings.adapter)).balances if settings.adapter else Balances()
    given = {"temporal": settings.temporal_balance, "spatial": settings.spatial_balance}
    return replace(fitted, **{name: value for name, value in given.items() if value is not None})


async def _for_contenders(state: State, measure: Callable[[CandidateRef, Look], Awaitable[Look]]) -> Update:
    async def measured(candidate: CandidateRef, look: Look) -> Look:
        try:
            return await measure(candidate, look)
        except MediaError as error:
            return Look(unreadable=str(error))
        except CallError as error:
            return Look(failed=str(error))

    contenders = state.seen() if len(state.looks) > 1 else {}
    looks = await asyncio.gather(*(measured(*seen) for seen in contenders.values()))
    return {"looks": dict(zip(contenders, looks, strict=True))}
