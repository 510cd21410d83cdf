"""What compact scale-in needs to know.

Readiness is left out. A ReplicaSet removes pods that are not ready first whatever their cost, so a score could not
change that, and following readiness would turn every restart into writes.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from py_scheduler.model import keys

_SCORE = re.compile(r"-?[1-9][0-9]{0,9}")


@dataclass(frozen=True, slots=True)
class Pod:
    """A live pod of the workload: neither finished nor terminating."""

    uid: str
    node: str  # empty while the pod is unbound
    accelerators: int
    annotations: Mapping[str, str] = field(default_factory=dict)
    opted_out: bool = False

    def is_ours(self, key: str) -> bool:
        """Whether the pod gets a score. A cost that differs from the one we recorded is a user's."""
        ours = self.annotations.get(key) in (None, self.annotations.get(keys.SCALE_IN_SCORE))
        return ours and bool(self.node) and self.accelerators > 0 and not self.opted_out

    def score(self, key: str) -> int | None:
        text = self.annotations.get(key, "")
        return int(text) if _SCORE.fullmatch(text) else None


@dataclass(frozen=True, slots=True)
class Node:
    used: int  # accelerators requested by the live pods of all workloads
    capacity: int
    labels: Mapping[str, str] = field(default_factory=dict)
