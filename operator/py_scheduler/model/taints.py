"""Taints and tolerations, of nodes and of devices alike."""

import re

from py_scheduler.model.selectors import Record

_DECIMAL = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Taint(Record, frozen=True):
    key: str
    effect: str
    value: str = ""


class Toleration(Record, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            own, theirs = _whole_number(self.value), _whole_number(taint.value)
            return own is not None and theirs is not None and (theirs > own if self.operator == "Gt" else theirs < own)
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


def _whole_number(text: str) -> int | None:
    """Kubernetes compares only what is an int64 in its one spelling."""
    return int(text) if _DECIMAL.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None
