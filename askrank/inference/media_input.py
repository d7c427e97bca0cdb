"""Choose what the vision model is shown of a candidate."""

import asyncio
import json
from dataclasses import dataclass
from functools import partial

from askrank.media.grid import grid
from askrank.media.read import key_times, read_folded, read_frames
from askrank.media.sources import digest
from askrank.nodes.kept import kept
from askrank.storage.cache import Cache
from askrank.tools.protocols import MediaInput
from askrank.values.candidate import CandidateRef
from askrank.values.settings import DEFAULT_MODEL, Settings


@dataclass(frozen=True)
class _FileView(MediaInput):
    source: str = ""


async def media_input_of(item: CandidateRef, settings: Settings, cache: Cache) -> MediaInput:
    """The choice of frames does not depend on the query, so their features serve every later query too."""
    content = item.digest or await asyncio.to_thread(digest, item.source)
    # A long picture's "times" say where the encoder's tiles lie.
    times = () if item.start is None else item.times
    if item.start is not None or not item.digest:  # otherwise it is known to be a picture
        if settings.fps or not times:
            choose = partial(key_times, frames=settings.frames, fps=settings.fps, start=item.start, end=item.end)

            async def chosen() -> bytes:
                return json.dumps(await asyncio.to_thread(choose, item.source)).encode()

            times = tuple(json.loads(await kept(cache, content, ("key times", choose.keywords), chosen)))
        elif len(times) > settings.frames:
            times = tuple(times[int((i + 0.5) * len(times) / settings.frames)] for i in range(settings.frames))
    return _FileView(content, times, partial(read_frames, item.source, times), source=item.source)


def as_shown(view: MediaInput, settings: Settings) -> MediaInput:
    """Lay a view out for the vision model.

    A long picture is folded into a square. The default model pays for each frame as for a whole picture, so it gets a
    video's frames in one grid.
    """
    if isinstance(view, _FileView) and not view.times:
        return MediaInput(view.digest, (), partial(read_folded, view.source))
    usual = settings.model == DEFAULT_MODEL and not settings.fps
    if len(view.times) < 2 or not (usual if settings.tile_frames is None else settings.tile_frames):
        return view
    return MediaInput(view.digest, (), lambda side: [grid(view.read, len(view.times), side)], tiles=view.times)


def media_of(view: MediaInput) -> str:
    """What the prompts call it."""
    return "video" if view.times else "picture"
