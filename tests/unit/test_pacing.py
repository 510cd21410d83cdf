import asyncio

import pytest

from py_scheduler.kube.pacing import Pace
from py_scheduler.model.backoff import backoff
from tests.support.virtual_time import on_virtual_time


def test_a_backoff_doubles_up_to_its_limit_however_many_the_failures():
    assert [backoff(failures, 1, 10) for failures in (1, 2, 3, 4, 5, 10**6)] == [1, 2, 4, 8, 10, 10]


@on_virtual_time
async def test_a_burst_goes_at_once_and_the_rest_at_the_rate():
    pace, clock = Pace(burst_seconds=1), asyncio.get_running_loop().time

    async def request():
        await pace.turn(per_second=2)
        return clock()

    assert await asyncio.gather(*(request() for _ in range(5))) == pytest.approx([0, 0, 0, 0.5, 1])
