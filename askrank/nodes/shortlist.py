"""Choose the close calls."""

import asyncio
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from askrank.inference.context import Context
from askrank.media.sources import reference
from askrank.nodes.drop_uncertain import PHRASES, WEAKEST
from askrank.nodes.first_stage import encode, in_order, kind_of, readable, refuse_if_none_readable
from askrank.query.parsing import read
from askrank.scoring.fusion import count_contenders
from askrank.values.candidate import Candidate, CandidateRef, FirstStage, Skipped
from askrank.values.errors import InputError
from askrank.values.limits import MAX_CANDIDATES
from askrank.values.settings import Settings
from askrank.values.state import Plan, State, Update
from askrank.values.weights import FitKey, FusionParams

_ITEM = TypeAdapter(CandidateRef)


async def shortlist(state: State, context: Context) -> Update:
    """Order the candidates, and decide how many are contenders and how many are looked at."""
    settings, items = context.settings, await asyncio.to_thread(_items, state.candidates)
    if not any(item.text is not None for item in items):
        read(state.query)
    kind, skipped = kind_of(items, state.first_stage), list[Skipped]()
    if kind is None and items:
        items, skipped = await encode(state.query, items, context)
    kind = (kind or "encoder") if items else "order"
    items = in_order(items, kind)
    explained = _explained(limit := context.options.get("limit"), settings)
    if kind == "encoder":
        items = [replace(item, video=item.start is not None) for item in items]
    elif items:
        wanted = max(explained, settings.max_looks or min(context.weights.cautious.max_looks, settings.k))
        items, skipped = await asyncio.to_thread(readable, items, wanted)
    refuse_if_none_readable(len(items), skipped)

    setup = await _setup(kind, items, context)
    weights = await asyncio.to_thread(context.weights.find, setup, settings)
    contenders = count_contenders([item.score or 0.0 for item in items], weights, settings)
    looks = min(max(contenders if contenders > 1 else 0, explained), len(items))
    detailed = looks if _phrases_decide(weights, settings) else min(explained, looks)
    plan = Plan(setup, contenders, looks, weights, context.options, explained, detailed)
    capped = settings.only_matches and looks < min(limit or len(items), len(items))
    notes = [f"Only the first {looks} candidates were checked. Raise max_looks to check more."] if capped else []
    # A checkpointed thread still holds its last run.
    fresh: Update = {"readings": {}, "questions": [], "dropped": [], "notes": notes}
    fresh |= {"looks": {"__overwrite__": {}}, "models": {"__overwrite__": context.used}}
    return {"items": items, "skipped": list(dict.fromkeys(skipped)), "plan": plan} | fresh


async def _setup(kind: FirstStage, items: list[CandidateRef], context: Context) -> FitKey:
    """What the weights for such a run are filed under."""
    first_stage = (await context.card("encoder")).name if kind == "encoder" else kind
    ranks = "texts" if items and items[0].text is not None else "media"
    media = items[0].media if items else "picture"
    return FitKey(context.weights.recipe, await context.models.name(), first_stage, media, ranks)


def _explained(limit: int | None, settings: Settings) -> int:
    """How many are looked at for their evidence, contenders or not."""
    if settings.only_matches:
        return settings.max_looks or limit or settings.k
    return min(settings.explain, limit or settings.explain)


def _phrases_decide(weights: FusionParams, settings: Settings) -> bool:
    """Whether key phrases can change what is returned. A recipe with no such signal has its own use for them."""
    return settings.only_matches or weights.fusion.get(PHRASES) != 0 or bool(weights.fusion.get(WEAKEST))


def _items(candidates: list[Any]) -> list[CandidateRef]:
    if len(candidates) > MAX_CANDIDATES:
        raise InputError(f"There are {len(candidates):,} candidates, and the limit is {MAX_CANDIDATES:,}.")
    return [replace(_item(candidate, place), position=place) for place, candidate in enumerate(candidates)]


def _item(candidate: Any, place: int) -> CandidateRef:
    if isinstance(candidate, str):
        inline = candidate.startswith("data:")
        return CandidateRef(
            f"#{place}" if inline else candidate, candidate if inline else reference(Candidate(candidate))
        )
    try:
        return _ITEM.validate_python(candidate)
    except ValidationError:
        raise InputError(f"Candidate {place} must be a path, a data URI, or a dict with an id and a source.") from None
