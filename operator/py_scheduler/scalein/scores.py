"""Rising int32 scores for an order, with as few changes as possible.

Every score is negative, so a pod with no cost (which counts as 0) or with a user's positive cost outlasts all of ours.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

LOWEST = -2_000_000_000
HIGHEST = -1
# The widest gap left at either end of the order, so that growth there does not use up the range by halves.
_END_GAP = 2**20


def rising(current: Sequence[int | None]) -> list[int]:
    """Strictly rising scores that keep as many of the current ones as any could, and leave gaps around new ones."""
    count = len(current)
    kept = longest_run(current)
    scores = [score or 0 for score in current]
    for before, after in pairwise([-1, *kept, count]):
        low = scores[before] if before >= 0 else LOWEST - 1
        high = scores[after] if after < count else HIGHEST + 1
        steps = after - before
        gap = (high - low) // steps
        if before < 0 or after == count:
            gap = min(gap, _END_GAP)
        if before < 0:
            spare = high - low - gap * steps
            low += spare if kept else spare // 2
        for step in range(1, steps):
            scores[before + step] = low + gap * step
    return scores


def longest_run(current: Sequence[int | None]) -> list[int]:
    """The positions of the most scores that can stay.

    Two can both stay if there is a whole number for each pod between them, that is, if score minus position does not
    fall. So this is a longest non-decreasing subsequence, found by patience sorting.
    """
    tails: list[int] = []
    tail_positions: list[int] = []
    previous: dict[int, int] = {}
    for position, score in enumerate(current):
        if score is None or not LOWEST + position <= score <= HIGHEST - (len(current) - 1 - position):
            continue
        length = bisect_right(tails, score - position)
        previous[position] = tail_positions[length - 1] if length else -1
        tails[length : length + 1] = [score - position]
        tail_positions[length : length + 1] = [position]
    run = []
    position = tail_positions[-1] if tails else -1
    while position >= 0:
        run.append(position)
        position = previous[position]
    return run[::-1]
