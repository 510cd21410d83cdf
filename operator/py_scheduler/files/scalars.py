"""What an unquoted YAML scalar means to kubectl, whose rules differ from PyYAML's.

`y` and `n` are booleans, `1e3` is a number, and `12:30` and timestamps are strings. A whole number is an integer
however it is written, because kubectl goes through JSON.
"""

import math
import re
from functools import lru_cache

_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(?:(0[0-7]+)|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_LONGEST_NUMBER = 300


@lru_cache(maxsize=2**16)
def resolve(text: str) -> str | float | bool | None:
    """The value of an unquoted scalar. Raises ValueError for one that JSON cannot hold."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"{text} is not a finite number; put it in quotes if it is text")
    digits = text if text[0] == "." else text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        return int(digits, 8 if integer[1] else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return whole_if_possible(number)
    return text


def whole_if_possible(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


def needs_quotes(text: str) -> bool:
    return bool(_NOT_FINITE.fullmatch(text)) or not isinstance(resolve(text), str)
