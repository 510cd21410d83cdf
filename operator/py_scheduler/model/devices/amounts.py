"""The capacities and counters of devices, as exact integers. The unit is 1n, the least that a quantity can state."""

import math

from py_scheduler.model import quantity
from py_scheduler.model.memos import memo
from py_scheduler.model.quantity import Quantity

ONE = 10**9

Amounts = tuple[tuple[str, int], ...]  # by name, in order of name


@memo
def amount(spelled: Quantity) -> int:
    return math.ceil(quantity.parse(spelled) * ONE)


def amounts(spelled: dict[str, Quantity]) -> Amounts:
    return tuple(sorted((name, amount(value)) for name, value in spelled.items()))


def spell(value: int) -> str:
    return f"{value}n" if value % ONE else quantity.spell("memory", value // ONE)
