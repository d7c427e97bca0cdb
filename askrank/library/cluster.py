"""Run per-row work on a Ray cluster that is already up. askrank starts none itself."""

import asyncio
import logging
import os
import pickle
import socket
from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from askrank.graph.reranker import Reranker
from askrank.library.work import IN_FLIGHT, Mapper, Out, Row, Work, map_here
from askrank.runtime.allocator import keep_freed_memory
from askrank.runtime.loop import run_sync
from askrank.tools.extras import import_extra
from askrank.values.errors import AskRankError, InputError, ModelError
from askrank.values.settings import Settings, home

_BLOCKS_PER_ACTOR = 8
_MOST_ROWS = 256
"""In one block, which is what a lost worker costs."""


async def map_on_ray(
    address: str, settings: Settings | Mapping[str, Any], work: Work[Row, Out], rows: Sequence[Row]
) -> AsyncGenerator[tuple[Row, Out]]:
    """Yield each row with `await work(reranker, row)`, in any order. A lost worker's rows are done again.

    Each actor has one `Reranker(**settings)`, and a GPU if the cluster has any, or else a node's cores.
    """
    if not rows:
        return
    blocks = _run(address, dict(settings), work, rows)
    # One thread of its own, so that closing waits its turn behind a step that is still running.
    thread = ThreadPoolExecutor(1)
    try:
        while block := await asyncio.wrap_future(thread.submit(next, blocks, None)):
            for number, outcome in block:
                yield rows[number], outcome
    finally:
        thread.submit(blocks.close)
        thread.shutdown(wait=False)


def mapper(reranker: Reranker, address: str | None, *roles: str) -> Mapper:
    """Runs work here, or on the cluster at `address`, to which the caller's own objects in `roles` are sent whole."""
    if address is None:
        return partial(map_here, reranker)
    given = reranker.models.given
    settings = {name: value for name, value in reranker.settings if name not in given}
    settings |= {role: given[role] for role in roles if role in given}
    return partial(map_on_ray, address, settings | {"prompts": reranker.prompts.texts, "recipe": reranker.recipe})


class _Actor:
    """Blocks travel pickled, as Arrow can hold neither our values nor names that are not UTF-8."""

    def __init__(self, settings: dict[str, Any], work: Work[Any, Any], state: str) -> None:
        os.environ["ASKRANK_HOME"] = state
        keep_freed_memory()
        self._settings, self._work = settings, work
        self._reranker: Reranker | None = None

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        try:
            return {"block": pickle.dumps(run_sync(self._outcomes(pickle.loads(row["block"]))))}
        except AskRankError as error:
            return {"block": pickle.dumps(error)}

    async def _outcomes(self, block: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
        self._reranker = self._reranker or Reranker(**self._settings)
        outcomes = map_here(self._reranker, lambda reranker, pair: self._work(reranker, pair[1]), block)
        return [(number, outcome) async for (number, _), outcome in outcomes]


def _run(
    address: str, settings: dict[str, Any], work: Work[Row, Out], rows: Sequence[Row]
) -> Generator[list[tuple[int, Out]]]:
    ray = _connect(address)
    cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    cores = [count for count in cores if count] or [1]
    gpus = int(ray.cluster_resources().get("GPU", 0))
    actors = gpus or len(cores)
    size = min(max(len(rows) // (actors * _BLOCKS_PER_ACTOR), IN_FLIGHT), _MOST_ROWS)
    numbered = list(enumerate(rows))
    blocks = [{"block": pickle.dumps(numbered[at : at + size])} for at in range(0, len(rows), size)]
    actors = min(actors, len(blocks))
    # An actor has another working folder.
    settings |= {name: value.absolute() for name, value in settings.items() if isinstance(value, Path)}
    dataset = ray.data.from_items(blocks, override_num_blocks=len(blocks))
    dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = False
    dataset = dataset.map(
        _Actor,
        fn_constructor_args=(settings, work, str(home().absolute())),
        compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=actors, max_size=actors),
        num_gpus=int(gpus > 0),
        num_cpus=max(min(cores) * min(len(cores), gpus) // gpus, 1) if gpus else min(cores),
    )
    try:
        for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
            for block in map(pickle.loads, batch["block"].to_pylist()):
                if isinstance(block, AskRankError):
                    raise block
                yield block
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise ModelError(f"Ray at {address} failed: {cause}. Is this askrank installed on every node?") from error


def _connect(address: str) -> Any:
    import_extra("ray.data", "ray", "A cluster")
    import ray

    if ray.is_initialized():
        return ray
    host, _, port = address.rpartition(":")
    # For "local", or no address, Ray would start a cluster that is open to the network.
    if address != "auto" and (not host or not port.isdecimal() or "/" in host):
        raise InputError(f"{address!r} is no Ray address. Give the head node's HOST:PORT, or auto.")
    try:
        if host:  # Ray itself would keep trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, OverflowError, RuntimeError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}. Is it running?") from None
    return ray
