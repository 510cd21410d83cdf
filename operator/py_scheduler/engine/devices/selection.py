"""Which devices a selector matches. It is run once for all the devices that agree in what it reads."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable

from py_scheduler.engine import work
from py_scheduler.model import quantity
from py_scheduler.model.devices.shelves import Part, Selected
from py_scheduler.model.devices.slices import Device, qualified
from py_scheduler.model.memos import memo

KEPT_VERDICTS = 4096  # for one selector
KEPT_SELECTORS = 64  # for one part of a shelf
# The usual ways to read one value. If a selector uses `device` in any other way, it may read all of them.
_DIRECT_READ = re.compile(
    r"""device\.(?:(?:driver|allowMultipleAllocations)\b|(attributes|capacity)\[(['"])([-.\w]+)\2\]"""
    r"""(?:\.\??(\w+)\b(?!\s*\()|\[\??(['"])(\w+)\5\]))"""
)


class Selector:
    def __init__(self, text: str) -> None:
        self.problem: str | None = None  # why it can't be run
        self._verdicts: dict[Hashable, bool | str] = {}
        self._direct = not re.search(r"\bdevice\b", _DIRECT_READ.sub("", text))
        reads = {(each[1], f"{each[3]}/{each[4] or each[6]}") for each in _DIRECT_READ.finditer(text) if each[1]}
        self._attributes = sorted(name for field, name in reads if field == "attributes")
        self._reads_capacity = not self._direct or len(reads) > len(self._attributes)
        work.count(200 + 3 * len(text))
        try:
            from py_scheduler.engine.devices.cel import Program

            self._program = Program(text)
        except ImportError:
            self.problem = "the package cel-expr-python, which runs selectors, is not installed"
        except ValueError as error:
            self.problem = str(error) if text else "it is not written in CEL"

    def verdict(self, device: Device) -> bool | str:
        """Whether it matches, or else how it failed."""
        if self.problem:
            return self.problem
        attributes = device.attributes
        read = tuple(map(attributes.get, self._attributes)) if self._direct else tuple(attributes.items())
        capacity = device.capacity if self._reads_capacity else {}
        key = device.pool.driver, device.shareable, read, *[(name, each.value) for name, each in capacity.items()]
        if (found := self._verdicts.get(key)) is None:
            work.spend(self._program.ticks)
            if len(self._verdicts) >= KEPT_VERDICTS:
                self._verdicts.clear()
            driver = device.pool.driver
            amounts = {qualified(name, driver): quantity.parse(each.value) for name, each in capacity.items()}
            found = self._verdicts[key] = self._program.run(driver, device.shareable, attributes, amounts)
        return found


@memo
def selector(text: str) -> Selector:
    return Selector(text)


def selected(part: Part, text: str) -> Selected:
    if (found := part.selected.get(text)) is None:
        work.spend(2 + 2 * len(part.devices))
        by_verdict: defaultdict[bool | str, int] = defaultdict(int)
        for at, verdict in enumerate(map(selector(text).verdict, part.devices)):
            by_verdict[verdict] |= 1 << at
        failures = tuple((verdict, devices) for verdict, devices in by_verdict.items() if isinstance(verdict, str))
        if len(part.selected) >= KEPT_SELECTORS:
            part.selected.clear()
        found = part.selected[text] = Selected(by_verdict[True], failures)
    return found


def matches_all(texts: Iterable[str], device: Device) -> bool:
    return all(selector(text).verdict(device) is True for text in texts)
