"""The low lane's queueing, on virtual time."""

import asyncio

import pytest

from py_scheduler.kube.api import ApiError, Unreachable
from py_scheduler.kube.lease import LeaseLost
from py_scheduler.kube.writer import MAX_ATTEMPTS, Writer
from tests.support.transport import running
from tests.support.virtual_time import on_virtual_time


class Server(list):
    """The values that were sent, in order."""

    def write(self, value, *errors, seconds=0):
        left = list(errors)

        async def send():
            self.append(value)
            await asyncio.sleep(seconds)
            if left:
                raise left.pop(0)

        return send


async def finish(writer):
    async with running(writer.run()):
        await writer.drain()
    assert len(writer) == 0


@on_virtual_time
async def test_the_latest_write_of_a_key_wins_and_keeps_its_place():
    writer, server = Writer(), Server()
    for key, value in (("a", 1), ("b", 2), ("c", 3), ("a", 4)):
        writer.submit(key, server.write(value))
    writer.cancel("b")
    await finish(writer)
    assert server == [4, 3]


@pytest.mark.parametrize("errors", [(), (Unreachable("down"),)])
@on_virtual_time
async def test_a_write_waits_for_the_one_in_flight_and_is_never_followed_by_an_older_one(errors):
    writer, server = Writer(), Server()
    async with running(writer.run()):
        writer.submit("a", server.write("old", *errors, seconds=5))
        await asyncio.sleep(1)
        writer.submit("a", server.write("new"))
        await asyncio.sleep(1)
        assert server == ["old"]
        await writer.drain()
    assert server == ["old", "new"]


@pytest.mark.parametrize(("busy", "rate"), [(False, 400), (True, 10)])
@on_virtual_time
async def test_it_yields_to_binds_but_neither_kind_of_write_starves(busy, rate):
    writer, server = Writer(busy=lambda: busy), Server()
    for index in range(5000):
        writer.submit(("event", index), server.write("event"), expendable=True)
        writer.submit(("status", index), server.write("status"))
    async with running(writer.run()):
        await asyncio.sleep(10)
    assert len(server) == pytest.approx(10 * rate, rel=0.03)
    assert server.count("event") == len(server) // 4


@pytest.mark.parametrize(
    ("error", "expendable", "attempts", "dropped"),
    [
        (Unreachable("down"), False, 21, 0),
        (ApiError(500, "InternalError", ""), False, 21, 0),
        (ApiError(500, "InternalError", ""), True, MAX_ATTEMPTS, 1),
        (ApiError(403, "Forbidden", ""), False, MAX_ATTEMPTS, 1),
        (ApiError(422, "Invalid", ""), False, 1, 1),
        (ApiError(404, "NotFound", ""), False, 1, 0),
        (LeaseLost("lost"), False, 1, 0),
        (KeyError("a bug"), False, 1, 1),
    ],
)
@on_virtual_time
async def test_what_is_tried_again(error, expendable, attempts, dropped):
    writer, server = Writer(), Server()
    writer.submit("a", server.write("a", *[error] * 20), expendable=expendable)
    await finish(writer)
    assert (len(server), writer.dropped) == (attempts, dropped)


@on_virtual_time
async def test_when_full_the_oldest_events_make_room_and_then_writes_are_refused():
    writer, server = Writer(limit=3, expendable_limit=2), Server()
    assert all(writer.submit(key, server.write(key), expendable=True) for key in "xyz")
    assert len(writer) == 2
    assert [writer.submit(key, server.write(key)) for key in "abcda"] == [True, True, True, False, True]
    await finish(writer)
    assert (server, writer.dropped) == (["a", "b", "c"], 4)


@on_virtual_time
async def test_a_write_that_is_cancelled_while_it_waits_for_its_turn_is_not_sent():
    writer, server = Writer(qps=1), Server()
    async with running(writer.run()):
        for value in "ab":
            writer.submit(value, server.write(value))
        await asyncio.sleep(0.5)
        writer.cancel("b")
        await asyncio.sleep(5)
        writer.submit("c", server.write("c"))
        await writer.drain()
    assert server == ["a", "c"]
