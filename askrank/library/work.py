"""What is done to each file, in this process or on a cluster's actors. A file's failure is returned, as its reason."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from askrank.graph.reranker import Reranker
from askrank.library.store import File
from askrank.media.failures import explained
from askrank.media.sources import digest
from askrank.tools.embedding import Embedded, embed_media, embedding_key
from askrank.values.candidate import Item
from askrank.values.errors import CallError, MediaError, ModelError

Row = TypeVar("Row")
Out = TypeVar("Out")
Work: TypeAlias = Callable[[Reranker, Row], Awaitable[Out]]
Mapper: TypeAlias = Callable[[Work[Any, Any], Sequence[Any]], AsyncGenerator[tuple[Any, Any]]]

IN_FLIGHT = 16
"""Enough to fill the encoder's batches."""
CHANGED = "it changed while it was being read"


async def map_here(reranker: Reranker, work: Work[Row, Out], rows: Iterable[Row]) -> AsyncGenerator[tuple[Row, Out]]:
    """Yield each row with its outcome, in the order in which they end."""
    waiting = iter(rows)
    running: dict[asyncio.Future[Out], Row] = {}
    try:
        while True:
            for row in islice(waiting, IN_FLIGHT - len(running)):
                running[asyncio.ensure_future(work(reranker, row))] = row
            if not running:
                return
            done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                yield running.pop(task), task.result()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


async def identify(_: Reranker, path: str) -> File | str:
    try:
        return await asyncio.to_thread(_identify, path)
    except MediaError as error:
        return str(error)


async def encode(reranker: Reranker, file: File, key: str) -> list[Embedded] | str:
    encoder = await reranker.models.get("encoder")
    if (ours := await embedding_key(encoder, reranker.settings)) != key:
        raise ModelError(
            f"A worker's encoder ({ours}) is not the index's ({key}). Give every machine the same weights."
        )
    try:
        outcome: list[Embedded] | str = await embed_media(encoder, file.path, reranker.settings)
    except (MediaError, CallError) as error:
        outcome = str(error)
    # Otherwise the vectors of one content would be kept under the digest of another.
    if await asyncio.to_thread(status, file.path) != (file.size, file.mtime):
        return CHANGED
    return outcome or "it holds no picture"


async def describe(reranker: Reranker, item: Item) -> str | None:
    try:
        await reranker.adescribe(item)
    except (MediaError, CallError) as error:
        return f"not described: {error}"
    return None


def status(path: str) -> tuple[int, int] | None:
    """Size and modification time, or None if the file cannot be reached."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns


def _identify(path: str) -> File:
    with explained("cannot be read", OSError):
        before = os.stat(path)
    content = digest(path)
    if status(path) != (before.st_size, before.st_mtime_ns):
        raise MediaError(CHANGED)
    mount = _mount(os.path.dirname(os.path.realpath(path)), before.st_dev)
    return File(path, before.st_size, before.st_mtime_ns, content, mount)


@lru_cache(maxsize=1024)
def _mount(folder: str, device: int) -> str:
    parent = os.path.dirname(folder)
    return folder if parent == folder or os.path.ismount(folder) else _mount(parent, device)
