import asyncio

import pytest

from askrank.runtime.single_flight import SingleFlight


class Work:
    def __init__(self, error=None):
        self.runs, self.error, self.may_end = 0, error, asyncio.Event()

    async def __call__(self):
        self.runs += 1
        await self.may_end.wait()
        if self.error:
            raise self.error
        return self.runs


async def started(flight, work, count):
    tasks = [asyncio.ensure_future(flight.run("key", work)) for _ in range(count)]
    await asyncio.sleep(0)
    return tasks


async def test_callers_at_once_share_one_run_and_a_later_one_has_its_own():
    flight, work = SingleFlight(), Work()
    tasks = await started(flight, work, 3)
    work.may_end.set()
    assert (await asyncio.gather(*tasks), await flight.run("key", work)) == ([1, 1, 1], 2)


async def test_they_share_a_failure():
    work = Work(ValueError("broken"))
    tasks = await started(SingleFlight(), work, 3)
    work.may_end.set()
    assert (await asyncio.gather(*tasks, return_exceptions=True), work.runs) == ([work.error] * 3, 1)


@pytest.mark.parametrize(("cancelled", "runs"), [(0, 2), (1, 1)])
async def test_a_caller_who_gives_up_takes_no_other_along(cancelled, runs):
    work = Work()
    tasks = await started(SingleFlight(), work, 3)
    tasks.pop(cancelled).cancel()
    await asyncio.sleep(0.05)
    work.may_end.set()
    assert await asyncio.gather(*tasks) == [runs, runs]
