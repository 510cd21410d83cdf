"""How long one run of a selector may take, in ticks. The CEL library sets no limit on that, and can't be interrupted.

The API server's own estimate is not enough. It passes 400 characters that build a list of a billion entries.
"""

import math
import re

MOST_TICKS = 100_000  # for one run
_RUN_TICKS = 40  # and one more for every few characters
_CHARACTERS_PER_TICK = 30  # of a value that is copied or compared
# The library stops a selector after 10,000 rounds of its loops, which take about this long if they are plain.
_LOOP_TICKS = 2000
_ROUNDS = 100  # what we reckon with for loops over large values. The API server limits those that have many more
_LOOP = re.compile(r"\.\s*(all|exists|exists_one|map|filter|sortBy)\s*\(|lists\s*\.")
_VARIABLE = re.compile(r"\(\s*([A-Za-z_]\w*)[\s)]*,")  # as `cel.bind` and the macros declare one
_REPEAT = re.compile(r"(\)?)\{(?:\d+,)?(\d{1,4}),?\}")
_MOST_REPEATS = 1000  # RE2's limit, also for repeats within repeats
_UNICODE_CLASS_TICKS = 1200


def ticks_of(code: str, length: int) -> float:
    """`code` is a selector of that length, without its strings and comments. Raises ValueError if it is too costly."""
    loops = bool(_LOOP.search(code))
    values = length * _copies(code) * (_ROUNDS if loops else 1) / _CHARACTERS_PER_TICK
    if values > MOST_TICKS:
        raise ValueError("its variables could build values that are too large; use fewer")
    # Each can multiply the length of a string. The API server limits what comes of that.
    growing = min(8, len(re.findall(r"\b(replace|join)\b", code)))
    strings = min(MOST_TICKS, length * (length / growing) ** growing / _CHARACTERS_PER_TICK) if growing else 0
    return _RUN_TICKS + length / 4 + _LOOP_TICKS * loops + values + strings


def ticks_to_match(pattern: str) -> float:
    """Nearly all of it is for compiling the regular expression, in which each repeat is written out."""
    repeats = [(bool(group), max(1, int(count))) for group, count in _REPEAT.findall(pattern)]
    of_groups = math.prod(count for group, count in repeats if group)
    copies = min(_MOST_REPEATS, of_groups * max((count for group, count in repeats if not group), default=1))
    return _RUN_TICKS + (len(pattern) / 10 + _UNICODE_CLASS_TICKS * pattern.lower().count("\\p")) * copies


def _copies(code: str) -> float:
    """An upper bound on the copies of one value that a selector can put into another.

    Each variable can hold several copies of the one before it, so their uses multiply. A use that follows a comparison
    or a logical operator ends as true or false, and adds none.
    """
    declared, copies = _VARIABLE.findall(code), 1.0
    for name in set(declared):
        times = declared.count(name)
        uses = sum(not tested for tested in re.findall(rf"(?:([&|=<>!])\s*)?\b{name}\b", code)) - times
        # Its uses multiply most if they are spread evenly over its declarations.
        copies *= max(max(1, uses / among) ** among for among in range(1, min(times, 32) + 1))
        if copies > MOST_TICKS * _CHARACTERS_PER_TICK:
            break
    return copies
