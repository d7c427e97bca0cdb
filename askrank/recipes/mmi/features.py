"""Embeddings and detections, each made once."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import astuple, replace

import safetensors.numpy
from PIL.Image import Image

from askrank.inference.context import Context
from askrank.inference.media_input import media_input_of
from askrank.nodes.first_stage import embed_queries
from askrank.nodes.kept import kept
from askrank.tools.protocols import MediaInput, Vectors
from askrank.tools.windows import checked_vectors
from askrank.values.candidate import CandidateRef
from askrank.values.ranking import Region

_DETECTED_FRAMES = 2
_REGIONS_A_FRAME = 3
_DETECTED_SIDE = 640


async def query_vector(text: str, context: Context) -> Vectors:
    """The encoder's, scaled to give logits."""
    await context.card("encoder")
    vector: Vectors = (await embed_queries([text], context))[0]
    return vector


async def sentence_vectors(texts: Sequence[str], context: Context, digest: str = "") -> Vectors:
    embedder = await context.models.get("embedder")
    return await _vectors("embedder", ("sentences", *texts), digest, lambda: embedder.embed_texts(texts), context)


async def frame_vectors(item: CandidateRef, context: Context) -> Vectors:
    """A row for each of the encoder's key frames, which are more than the vision model is shown."""
    settings = context.settings
    view = await media_input_of(
        item, settings.model_copy(update={"frames": settings.index_frames, "fps": None}), context.cache
    )

    async def embed() -> Vectors:
        encoder = context.models.encoder
        return await encoder.embed_pictures(await asyncio.to_thread(view.read, 2 * await encoder.side()))

    return await _vectors("encoder", ("frames", view.times), view.digest, embed, context)


async def detections(view: MediaInput, context: Context) -> list[Region]:
    """The surest objects in a few of the frames. A region's weight is the detector's confidence."""

    async def detect() -> bytes:
        frames = await _detected_frames(view)
        found = await context.models["detector"].detect(list(frames.values()))
        regions = [
            replace(region, time=time)
            for time, own in zip(frames, found, strict=True)
            for region in sorted(own, key=lambda region: -region.weight)[:_REGIONS_A_FRAME]
        ]
        return json.dumps([astuple(region) for region in regions]).encode()

    found = await _kept("detector", ("detections", view.times), view.digest, detect, context)
    return [Region(label, tuple(box), weight, time) for label, box, weight, time in json.loads(found)]


async def region_vectors(regions: list[Region], view: MediaInput, context: Context) -> Vectors:
    """The encoder's embedding of each region's pixels."""

    async def embed() -> Vectors:
        frames = await _detected_frames(view)
        return await context.models.encoder.embed_pictures([_crop(frames[r.time], r) for r in regions])

    return await _vectors("encoder", ("regions", regions), view.digest, embed, context)


async def _detected_frames(view: MediaInput) -> dict[float | None, Image]:
    frames = await asyncio.to_thread(view.read, _DETECTED_SIDE)
    places = [int((i + 0.5) * len(frames) / _DETECTED_FRAMES) for i in range(_DETECTED_FRAMES)]
    return {view.times[place] if view.times else None: frames[place] for place in places}


def _crop(frame: Image, region: Region) -> Image:
    left, top, right, bottom = (round(edge * side) for edge, side in zip(region.box, frame.size * 2, strict=True))
    # A processor takes a side of one or three pixels for the colour axis.
    return frame.crop((left, top, max(right, left + 4), max(bottom, top + 4)))


async def _vectors(
    role: str, what: object, digest: str, embed: Callable[[], Awaitable[Vectors]], context: Context
) -> Vectors:
    async def make() -> bytes:
        return safetensors.numpy.save({"vectors": checked_vectors(await embed(), (await context.card(role)).name)})

    return safetensors.numpy.load(await _kept(role, what, digest, make, context))["vectors"]


async def _kept(role: str, what: object, digest: str, make: Callable[[], Awaitable[bytes]], context: Context) -> bytes:
    card = await context.card(role)
    return await kept(context.cache, digest, ("mmi", card.name, card.revision, what), make)
