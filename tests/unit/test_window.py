"""The number of binds in flight follows the way to the server, and gives way to its 429s."""

import asyncio

import pytest

from py_scheduler.kube.window import AT_THE_SERVER, HEADROOM, IDLE_SECONDS, LEAST, MOST, Window
from tests.support.virtual_time import on_virtual_time

RATE = 1000  # requests that the server answers in a second


class Server:
    """It works on one request at a time, and refuses those that find `most` there already."""

    def __init__(self, way=0.0, most=10**6):
        self.way, self.most = way, most
        self.answered = self.refused = self.present = 0
        self._cpu = asyncio.Lock()

    async def request(self, window):
        entered = await window.enter()
        try:
            while self.present >= self.most:
                self.refused += 1
                window.throttled(entered)
                await asyncio.sleep(1)
            await asyncio.sleep(self.way)
            await self._work()
        except asyncio.CancelledError:
            window.leave(None)
            raise
        window.leave(entered)

    async def _work(self):
        self.present += 1
        try:
            async with self._cpu:
                await asyncio.sleep(1 / RATE)
            self.answered += 1
        finally:
            self.present -= 1


async def load(server, window, seconds):
    """The share of the server's rate that was reached."""

    async def client():
        while True:
            await server.request(window)

    before = server.answered
    clients = [asyncio.create_task(client()) for _ in range(2 * MOST)]
    await asyncio.sleep(seconds)
    for each in clients:
        each.cancel()
    await asyncio.wait(clients)
    return (server.answered - before) / seconds / RATE


@pytest.mark.parametrize("way", [0, 0.01, 0.1, 0.3])
@on_virtual_time
async def test_it_keeps_the_server_busy_at_any_distance_and_its_queue_short(way):
    server, window = Server(way), Window()
    await load(server, window, 1 + 30 * way)
    assert await load(server, window, 5) > 0.9
    assert window.limit == pytest.approx(HEADROOM * way * RATE + AT_THE_SERVER, rel=0.1)


@on_virtual_time
async def test_the_way_is_measured_anew_after_a_rest():
    server, window = Server(), Window()
    await load(server, window, 1)
    server.way = 0.1
    await asyncio.sleep(IDLE_SECONDS + 1)
    await load(server, window, 3)
    assert window.limit > 100
    server.way = 0
    await load(server, window, 1)
    assert window.limit < 2 * AT_THE_SERVER


@on_virtual_time
async def test_a_trickle_does_not_widen_it_for_the_next_burst():
    server, window = Server(), Window()
    for _ in range(10 * MOST):
        await server.request(window)
    assert window.limit == AT_THE_SERVER


@on_virtual_time
async def test_it_backs_off_while_the_server_refuses_and_recovers_after():
    server, window = Server(most=8), Window()
    assert await load(server, window, 20) > 0.8
    assert LEAST <= window.limit <= 16 and server.refused < server.answered / 100
    server.most = 10**6
    await load(server, window, 15)
    assert window.limit >= AT_THE_SERVER


@on_virtual_time
async def test_a_request_that_is_cancelled_as_it_gets_its_place_gives_it_back():
    window = Window()
    for _ in range(AT_THE_SERVER):
        await window.enter()
    waiting = [asyncio.create_task(window.enter()) for _ in range(3)]
    await asyncio.sleep(0)
    waiting[0].cancel()
    window.leave(None)
    waiting[1].cancel()
    await asyncio.wait(waiting)
    assert [each.cancelled() for each in waiting] == [True, True, False]
