import asyncio
import threading
from contextlib import asynccontextmanager
from functools import partial

import pytest

from askrank.runtime import model_queue
from askrank.runtime.loop import run_sync
from askrank.values.errors import ModelError


@asynccontextmanager
async def busy():
    """Calls that are made inside wait together."""
    started, release = threading.Event(), threading.Event()
    held = asyncio.create_task(model_queue.run_on_model_thread(lambda: started.set() or release.wait()))
    await asyncio.to_thread(started.wait)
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
        calls = asyncio.gather(*(model_queue.run_batched(functions[job % 2], job, 3) for job in range(8)))
    assert await calls == [job * 2 for job in range(8)]
    assert batches == [[0, 2, 4], [1, 3, 5], [6], [7]]


async def test_an_error_as_an_outcome_fails_one_call_and_a_raised_one_fails_the_batch():
    def some(jobs):
        return [job or KeyError() for job in jobs]

    def every(jobs):
        raise OSError

    async with busy():
        calls = asyncio.gather(
            *(model_queue.run_batched(function, job, 9) for function in (some, every) for job in (0, 1)),
            return_exceptions=True,
        )
    assert [type(outcome) for outcome in await calls] == [KeyError, int, OSError, OSError]
    assert await model_queue.run_on_model_thread(lambda: "alive") == "alive"


async def test_a_cancelled_call_is_never_run():
    batches = []
    function = recording(batches)
    async with busy():
        dropped, kept = (asyncio.create_task(model_queue.run_batched(function, job, 9)) for job in (1, 2))
        await asyncio.sleep(0)
        dropped.cancel()
        with pytest.raises(asyncio.CancelledError):
            await dropped
    assert (await kept, batches) == (4, [[2]])


async def test_every_loop_shares_the_one_thread():
    others = [asyncio.to_thread(asyncio.run, model_queue.run_on_model_thread(threading.get_ident)) for _ in range(4)]
    threads = set(await asyncio.gather(model_queue.run_on_model_thread(threading.get_ident), *others))
    assert len(threads) == 1
    assert threading.get_ident() not in threads


@pytest.mark.parametrize("count", [0, 1, 3])
async def test_a_wrong_number_of_outcomes_fails_the_batch_and_not_the_thread(count):
    def miscounting(jobs):
        return [0] * count

    async with busy():
        calls = [model_queue.run_batched(miscounting, job, 9) for job in range(2)]
        outcomes = asyncio.gather(*calls, return_exceptions=True)
    assert [str(error) for error in await outcomes] == [f"A back end gave {count} outcomes for 2 calls."] * 2
    assert await model_queue.run_on_model_thread(lambda: "alive") == "alive"


@pytest.mark.parametrize("short", [False, True])
@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, asyncio.CancelledError, StopIteration])
async def test_no_exception_stops_the_thread_or_the_loop(kind, short):
    def fail():
        raise kind

    with pytest.raises(ModelError, match=kind.__name__):
        await model_queue.run_on_model_thread(fail, short=short)
    assert await model_queue.run_on_model_thread(lambda: "alive") == "alive"


async def test_short_jobs_go_first_and_long_ones_do_not_starve():
    order, most = [], model_queue.MAX_SHORT_JOBS_IN_A_ROW
    kinds = "L" * 3 + "s" * (2 * most + 1)
    async with busy():
        calls = asyncio.gather(
            *(model_queue.run_on_model_thread(partial(order.append, kind), short=kind == "s") for kind in kinds)
        )
    await calls
    assert "".join(order) == ("s" * most + "L") * 2 + "sL"


async def test_frames_are_decoded_only_for_jobs_that_have_a_slot():
    decoded, most = [], model_queue.MAX_LONG_JOBS

    async def look(number):
        async with model_queue.reserve_slot():
            decoded.append(number)
            return await model_queue.run_on_model_thread(lambda: number)

    async with busy():
        looks = [asyncio.create_task(look(number)) for number in range(3 * most)]
        await asyncio.sleep(0)
        assert len(decoded) == most - 1
        for task in looks[: 2 * most]:
            task.cancel()
    assert await asyncio.gather(*looks[2 * most :]) == list(range(2 * most, 3 * most))


async def test_a_full_queue_holds_up_neither_a_short_job_nor_a_sync_verb():
    release = asyncio.Event()

    async def hold():
        async with model_queue.reserve_slot():
            await release.wait()

    holders = asyncio.gather(*(hold() for _ in range(model_queue.MAX_LONG_JOBS)))
    waiting = asyncio.create_task(model_queue.run_on_model_thread(lambda: "long"))
    assert await model_queue.run_on_model_thread(lambda: "short", short=True) == "short"
    assert run_sync(model_queue.run_on_model_thread(lambda: "sync")) == "sync"
    assert not waiting.done()
    release.set()
    await holders
    assert await waiting == "long"
