"""Put the candidates in their first order: by their own scores, as listed, or by askrank's encoder."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from askrank.inference.context import Context
from askrank.inference.embedding import Embedded, embed_media, embedding_key, pack_spans, score, unpack_spans
from askrank.media.read import is_video
from askrank.media.sources import digest
from askrank.nodes.kept import kept
from askrank.query.parsing import read
from askrank.storage.cache import key_of
from askrank.tools.protocols import Vectors
from askrank.tools.windows import checked_vectors
from askrank.values.candidate import CandidateRef, FirstStage, Skipped
from askrank.values.errors import InputError, MediaError

_FILES_AT_ONCE = 16


def kind_of(items: list[CandidateRef], given: FirstStage | None) -> FirstStage | None:
    """None where the candidates come with no order, so that the encoder has to score them."""
    scores = {item.score for item in items if item.score is not None and not math.isnan(item.score)}
    if given == "order" or (given == "encoder" and all(item.score is not None for item in items)):
        return given
    return "scores" if len(scores) > 1 or (scores and len(items) == 1) else None


def order_score(rank: int) -> float:
    """For a list that has an order but no scores. The gaps shrink further down, as an encoder's do."""
    return -math.log1p(rank)


def in_order(items: list[CandidateRef], kind: FirstStage) -> list[CandidateRef]:
    """Best first. Ties go by id, so that the order in which they were listed does not matter."""
    if kind == "order":
        return [replace(item, score=order_score(rank)) for rank, item in enumerate(items)]
    finite = [item.score for item in items if item.score is not None and math.isfinite(item.score)] or [0.0]
    low, high = min(finite), max(finite)

    def raw(item: CandidateRef) -> float:
        return -math.inf if item.score is None or math.isnan(item.score) else item.score

    ordered = sorted(items, key=lambda item: (-raw(item), item.id, item.start or 0.0))
    return [
        item if low <= raw(item) <= high else replace(item, score=min(max(raw(item), low), high)) for item in ordered
    ]


async def embed_queries(texts: list[str], context: Context) -> Vectors:
    """A row for each text, scaled so that its product with a picture's vector is a logit. The rows are cached."""
    encoder = await context.models.get("encoder")
    card = await encoder.card()
    subjects = [read(text).subject for text in texts]
    keys = {text: key_of("query", card.name, card.revision, context.settings.precision, text) for text in subjects}
    stored = dict(zip(keys, await asyncio.to_thread(context.cache.get_many, list(keys.values())), strict=True))
    rows = {text: np.frombuffer(value, np.float32) for text, value in stored.items() if value}
    new = [text for text in keys if text not in rows]
    if new:
        vectors = checked_vectors(await encoder.embed_texts(new), card.name) * await encoder.scale()
        rows |= zip(new, vectors.astype(np.float32), strict=True)
        await asyncio.to_thread(context.cache.put_many, {keys[text]: rows[text].tobytes() for text in new})
    return np.stack([rows[text] for text in subjects])


async def encode(query: str, items: list[CandidateRef], context: Context) -> tuple[list[CandidateRef], list[Skipped]]:
    """Score each item with the encoder. A long video stands as its best span."""
    texts = list(dict.fromkeys(query if item.text is None else item.text for item in items))
    vectors = dict(zip(texts, await embed_queries(texts, context), strict=True))
    room = asyncio.Semaphore(_FILES_AT_ONCE)

    async def scored(same: list[CandidateRef]) -> list[CandidateRef] | list[Skipped]:
        try:
            async with room:
                spans = await _spans_of(same[0], context)
        except MediaError as error:
            return [Skipped(item.id if item.text is None else query, str(error)) for item in same]
        found = []
        for item in same:
            vector = vectors[query if item.text is None else item.text]
            best, span = max(((score(span, vector), span) for span in spans), key=lambda pair: pair[0])
            found.append(replace(item, score=best, start=span.start, end=span.end, times=span.times))
        return found

    by_media: dict[object, list[CandidateRef]] = {}
    for item in items:
        by_media.setdefault((item.source, item.start, item.end), []).append(item)
    outcomes = [outcome for some in await asyncio.gather(*map(scored, by_media.values())) for outcome in some]
    return [o for o in outcomes if isinstance(o, CandidateRef)], [o for o in outcomes if isinstance(o, Skipped)]


async def _spans_of(item: CandidateRef, context: Context) -> list[Embedded]:
    """An agent hands in the same files query after query."""
    encoder, settings = context.models.encoder, context.settings

    async def embed() -> bytes:
        return pack_spans(await embed_media(encoder, item.source, settings, item.start, item.end))

    what = ("spans", await embedding_key(encoder, settings), item.start, item.end)
    return unpack_spans(await kept(context.cache, await asyncio.to_thread(digest, item.source), what, embed))


def readable(items: list[CandidateRef], wanted: int) -> tuple[list[CandidateRef], list[Skipped]]:
    """Open each file's header, to see that it is media and whether it is a video. It blocks.

    Media in memory is opened only among the first `wanted`, since opening it may mean a download.
    """
    good: list[CandidateRef] = []
    skipped = []
    for item in items:
        try:
            opened = len(good) < wanted or not item.source.startswith("memory:")
            good.append(replace(item, video=is_video(item.source)) if opened else item)
        except MediaError as error:
            skipped.append(Skipped(item.id, str(error)))
    return good, skipped


def refuse_if_none_readable(readable: int, skipped: Sequence[Skipped]) -> None:
    """An empty ranking would pass for "nothing matches"."""
    if skipped and not readable:
        raise InputError(f"None of the candidates can be read. {skipped[0].id}: {skipped[0].reason}")
