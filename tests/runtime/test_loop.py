import _thread
import asyncio
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from askrank.runtime.loop import on_own_loop, run_sync


async def which_loop():
    return asyncio.get_running_loop()


async def linger(started, stopped):
    try:
        started()
        await asyncio.sleep(60)
    finally:
        stopped.set()


def test_sync_calls_share_one_loop_from_any_thread():
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: run_sync(which_loop()), range(32))) == {run_sync(which_loop())}


async def test_a_sync_call_works_inside_a_running_loop():
    assert run_sync(which_loop()) is await on_own_loop(which_loop()) is not asyncio.get_running_loop()


def test_a_sync_call_inside_a_run_is_an_error_and_no_deadlock():
    async def nested():
        run_sync(which_loop())

    with pytest.raises(RuntimeError, match="Await its async form"):
        run_sync(nested())


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_cancels_the_work():
    stopped = threading.Event()

    def press():
        asyncio.get_running_loop().call_later(0.1, signal.pthread_kill, threading.main_thread().ident, signal.SIGINT)

    # A process that was started in the background ignores the signal.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_sync(linger(press, stopped))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert stopped.wait(10)


def test_ctrl_c_is_noticed_where_it_wakes_no_wait():
    """As on Windows: the interrupt is only flagged."""
    stopped, outlasted = threading.Event(), threading.Event()

    async def work():
        try:
            await asyncio.sleep(0.2)
            _thread.interrupt_main()
            await asyncio.sleep(20)
            outlasted.set()
        finally:
            stopped.set()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_sync(work())
    finally:
        signal.signal(signal.SIGINT, handler)
    assert stopped.wait(30)
    assert not outlasted.is_set()


async def test_cancelling_the_caller_cancels_the_work():
    started, stopped = threading.Event(), threading.Event()
    task = asyncio.create_task(on_own_loop(linger(started.set, stopped)))
    await asyncio.to_thread(started.wait)
    task.cancel()
    assert await asyncio.to_thread(stopped.wait, 10)
