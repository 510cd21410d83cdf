"""Async tests whose sleeps take no time."""

import asyncio
import functools
import selectors


class VirtualLoop(asyncio.SelectorEventLoop):
    """Moves its clock on where another loop would wait."""

    def __init__(self):
        self.now = 0.0
        selector = selectors.SelectSelector()
        selector.select = self.skip
        super().__init__(selector)

    def time(self):
        return self.now

    def skip(self, seconds):
        assert seconds is not None, "every task waits for ever"
        self.now += seconds
        return []


def on_virtual_time(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(test(*args, **kwargs))

    return run
