"""Kubernetes quantities as exact integers.

CPU is counted in millicores and everything else in whole units. Both round up, as the kubelet does.
"""

import math
import re
from fractions import Fraction

from py_scheduler.model.memos import memo

Quantity = str | int | float

# Half the range of an int64, so that the difference of two amounts cannot overflow an array.
LARGEST = 2**62 - 1

_SUFFIXES = {
    **{suffix: Fraction(10) ** (3 * power) for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)},
    **{f"{prefix}i": Fraction(1024) ** power for power, prefix in enumerate("KMGTPE", start=1)},
}
_SPELLING = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE]?))", re.ASCII)
_LARGEST_EXPONENT = 200


@memo
def parse(quantity: Quantity) -> Fraction:
    """The exact value. Raises ValueError for a spelling that the API server would refuse."""
    match = _SPELLING.fullmatch(str(quantity).strip())
    if match is None:
        raise ValueError(f"{quantity!r} is not a quantity; write it like 500m, 1.5, 2G or 4Gi")
    digits, exponent, suffix = match.groups()
    if exponent is None:
        return Fraction(digits) * _SUFFIXES[suffix]
    return Fraction(digits) * Fraction(10) ** max(-_LARGEST_EXPONENT, min(_LARGEST_EXPONENT, int(exponent)))


def whole(resource: str, value: Fraction) -> int:
    """An exact value in the unit that the resource is counted in."""
    if value < 0:
        raise ValueError(f"{resource} must not be negative")
    return min(LARGEST, math.ceil(value * 1000 if resource == "cpu" else value))


@memo
def amount(resource: str, quantity: Quantity) -> int:
    return whole(resource, parse(quantity))


def spell(resource: str, value: int) -> str:
    """An amount as a person would write it."""
    if resource == "cpu":
        return str(value // 1000) if value % 1000 == 0 else f"{value}m"
    if resource in ("memory", "storage", "ephemeral-storage") or resource.startswith("hugepages-"):
        for suffix in ("Ti", "Gi", "Mi", "Ki"):
            if value and value % _SUFFIXES[suffix] == 0:
                return f"{value // _SUFFIXES[suffix]}{suffix}"
    return str(value)
