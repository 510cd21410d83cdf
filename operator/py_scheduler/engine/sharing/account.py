"""One queue: its place in the tree, what it uses and waits for, and what it is entitled to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from py_scheduler.model.fair_queues import MIN_RUNTIME_SECONDS, FairQueue, Key

Charges = tuple[tuple[Key, int], ...]
Amounts = defaultdict[Key, int]


def amounts(charges: Iterable[tuple[Key, int]] = ()) -> Amounts:
    found: Amounts = defaultdict(int)
    for key, amount in charges:
        found[key] += amount
    return found


@dataclass(eq=False)
class Account:
    name: str
    spec: FairQueue
    parent: "Account | None" = None
    children: list["Account"] = field(default_factory=list)
    path: tuple["Account", ...] = ()  # itself, and then its ancestors
    # A reason and a message, if it has no place in the tree. Its work then neither starts nor is reclaimed.
    broken: tuple[str, str] | None = None

    # These two are sums over all that is below it.
    use: Amounts = field(default_factory=amounts)  # by running pods
    leaving: Amounts = field(default_factory=amounts)  # by terminating ones
    use_changes: int = 0  # how often either has changed
    # The rest of this block is a leaf's.
    waiting: Amounts = field(default_factory=amounts)  # work that could ever fit
    awaited: Amounts = field(default_factory=amounts)  # victims that are being recreated
    running: dict[str, Charges] = field(default_factory=dict)  # by UID
    priorities: Counter[int] = field(default_factory=Counter)  # how many pods run at each
    uncharged: int = 0  # how many of the running pods ask for nothing that is shared
    revision: int = 0  # rises when `running` changes

    # The result of the last division.
    guaranteed: dict[Key, int] = field(default_factory=dict)
    limits: dict[Key, int] = field(default_factory=dict)
    wanted: dict[Key, int] | None = None  # its demand, up to its limits; a leaf's is None once that has changed
    reaching: dict[Key, int] = field(default_factory=dict)  # the same, by reach
    entitled: dict[Key, int] = field(default_factory=dict)  # only keys that it has any demand for
    weight: float = 1  # after history
    overcommitted: Key | None = None  # its guarantee of this doesn't fit in its parent's, so it reclaims nothing

    @property
    def implicit(self) -> bool:
        """No FairQueue defines it."""
        return not self.spec.uid

    def leaves(self) -> Iterator["Account"]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()

    def stays_within(self, bounds: Mapping[Key, int], more: Iterable[tuple[Key, int]]) -> bool:
        """Whether its guarantees or its entitlements have room for `more`. False if they are about none of it."""
        bounded = False
        for key, amount in more:
            if key in bounds:
                if self.use.get(key, 0) + amount > bounds[key]:
                    return False
                bounded = True
        return bounded

    @property
    def min_runtime(self) -> float:
        own = (each.spec.min_runtime_seconds for each in self.path)
        return next((seconds for seconds in own if seconds is not None), MIN_RUNTIME_SECONDS)
