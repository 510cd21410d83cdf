"""Caches of pure functions that the operator calls with what users wrote, so that all can be emptied together.

A size limit alone would let them fill, for hours, with the labels and names of pods that are long gone.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

ENTRIES = 4096

_clearers: list[Callable[[], None]] = []


def memo(function: F) -> F:
    cached = lru_cache(ENTRIES)(function)
    _clearers.append(cached.cache_clear)
    return cast(F, cached)


def forget() -> None:
    for clear in _clearers:
        clear()
