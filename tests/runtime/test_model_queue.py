import asyncio
import threading
from contextlib import asynccontextmanager

import pytest

from askrank.runtime import model_queue


@asynccontextmanager
async def busy():
    """Calls that are made inside wait together."""
    release = threading.Event()
    held = asyncio.create_task(model_queue.alone(release.wait))
    try:
        yield
        await asyncio.sleep(0)
    finally:
        release.set()
    await held


def recording(batches):
    return lambda jobs: batches.append(jobs) or [job * 2 for job in jobs]


async def test_waiting_calls_are_merged_by_function_up_to_the_limit():
    batches = []
    functions = recording(batches), recording(batches)
    async with busy():
        calls = asyncio.gather(*(model_queue.batched(functions[job % 2], job, 3) for job in range(8)))
    assert await calls == [job * 2 for job in range(8)]
    assert batches == [[0, 2, 4], [1, 3, 5], [6], [7]]


async def test_an_error_as_an_outcome_fails_one_call_and_a_raised_one_fails_the_batch():
    def some(jobs):
        return [job or KeyError() for job in jobs]

    def every(jobs):
        raise OSError

    async with busy():
        calls = asyncio.gather(
            *(model_queue.batched(function, job, 9) for function in (some, every) for job in (0, 1)),
            return_exceptions=True,
        )
    assert [type(outcome) for outcome in await calls] == [KeyError, int, OSError, OSError]
    assert await model_queue.alone(lambda: "alive") == "alive"


async def test_a_cancelled_call_is_never_run():
    batches = []
    function = recording(batches)
    async with busy():
        dropped, kept = (asyncio.create_task(model_queue.batched(function, job, 9)) for job in (1, 2))
        await asyncio.sleep(0)
        dropped.cancel()
        with pytest.raises(asyncio.CancelledError):
            await dropped
    assert (await kept, batches) == (4, [[2]])


async def test_every_loop_shares_the_one_thread():
    others = [asyncio.to_thread(asyncio.run, model_queue.alone(threading.get_ident)) for _ in range(4)]
    threads = set(await asyncio.gather(model_queue.alone(threading.get_ident), *others))
    assert len(threads) == 1
    assert threading.get_ident() not in threads
