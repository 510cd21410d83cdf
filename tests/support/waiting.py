"""Waiting on conditions. A condition holds when it returns something true; a failed assertion in it means not yet."""

import asyncio
import inspect
import time

TIMEOUT = 30


def wait_until(condition, what=None, *, timeout=TIMEOUT, details=None):
    """The condition's first true value. `details` is called on a timeout, and its text joins the message."""
    __tracebackhide__ = True
    deadline, pause = time.monotonic() + timeout, 0.01
    while not (value := _try(condition)):
        if time.monotonic() > deadline:
            raise _timed_out(condition, what, timeout, value, details)
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


async def eventually(condition, what=None, *, timeout=TIMEOUT, details=None):
    """`wait_until` for tests that run in an event loop."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := _try(condition)):
        if time.monotonic() > deadline:
            raise _timed_out(condition, what, timeout, value, details)
        await asyncio.sleep(0.01)
    return value


class _NotYet(str):
    def __bool__(self):
        return False


def _try(condition):
    try:
        return condition()
    except AssertionError as error:
        return _NotYet(error)


def _timed_out(condition, what, timeout, value, details):
    if what is None:
        try:
            what = " ".join(inspect.getsource(condition).split())
        except (OSError, TypeError):
            what = repr(condition)
    return AssertionError(f"waited {timeout} s for: {what}\nlast value: {value!r}\n{details() if details else ''}")
