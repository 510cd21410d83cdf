"""Taints and tolerations, of nodes and of devices alike."""

from py_scheduler.model.selectors import Record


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
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)
