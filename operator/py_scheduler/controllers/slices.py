"""Splits long work on the main loop, so that watches, binds and other roots get their turns in between."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

SLICE = 250  # pods, at up to 40 µs each
SLICE_TICKS = 10_000
# Work that held up the loop for longer than FREE_SECONDS rests REST_FACTOR times as long before it is done again.
FREE_SECONDS = 0.02
REST_FACTOR = 10


async def sliced(items: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    """The first slice comes at once, and each of the others after a turn of the event loop."""
    for start in range(0, len(items), SLICE):
        if start:
            await asyncio.sleep(0)
        yield items[start : start + SLICE]


async def in_slices(handle: Callable[[Sequence[T]], None], items: Sequence[T]) -> None:
    """Calls `handle` with each of `sliced(items)`. A few items, as in most plans, are spared the generator."""
    if len(items) > SLICE:
        async for some in sliced(items):
            handle(some)
    elif items:
        handle(items)


def rest_after(seconds: float) -> float:
    return seconds * REST_FACTOR if seconds > FREE_SECONDS else 0.0
