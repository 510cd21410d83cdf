"""How a filter makes one pod's placement depend on another's. The search asks for this, and knows no filter."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

from py_scheduler.model.terms import PodMatch, Spread, Term


@dataclass(frozen=True, kw_only=True)
class Coupling:
    """What a filter declares for the pods of one shape. Resources are not part of it: see `Filter.enforces`.

    The search takes a declaration to be complete. Placing one pod may change the filter's answer for another only if
    a term or a hard spread of either selects the other, both hold something `exclusive`, both draw on a
    `shared_supply`, or either is `unknown`.
    """

    # For each term, the node's domain must hold a pod that all the terms select. If there is no such pod anywhere, a
    # pod that they all select may be the first.
    needs: tuple[Term, ...] = ()
    # The pod never shares a term's domain with a pod that the term selects, whichever of them comes first.
    avoids: tuple[Term, ...] = ()
    # The pod is spread evenly with the pods that these select. Only a hard one refuses nodes.
    spreads: tuple[Spread, ...] = ()
    # What the pod holds on its node, such as host ports. Two pods that hold an equal thing never share a node. Unequal
    # things may clash too, but only on one node.
    exclusive: tuple[Hashable, ...] = ()
    # The pod takes from a limited supply, such as volumes. What is left may depend on the order in which pods come.
    shared_supply: bool = False
    # Any pod may matter in any way. This is always safe, and makes the search slowest.
    unknown: bool = False

    @classmethod
    def merged(cls, couplings: Iterable["Coupling"]) -> "Coupling":
        """What several filters declare together."""
        parts = [part for part in couplings if part is not UNCOUPLED]
        if len(parts) < 2:
            return parts[0] if parts else UNCOUPLED
        return cls(
            needs=tuple(term for part in parts for term in part.needs),
            avoids=tuple(term for part in parts for term in part.avoids),
            spreads=tuple(spread for part in parts for spread in part.spreads),
            exclusive=tuple(thing for part in parts for thing in part.exclusive),
            shared_supply=any(part.shared_supply for part in parts),
            unknown=any(part.unknown for part in parts),
        )

    @cached_property
    def has_hard_spread(self) -> bool:
        return any(spread.hard for spread in self.spreads)

    @cached_property
    def selectors(self) -> tuple[PodMatch, ...]:
        """Those by which the pod's required rules look at other pods."""
        terms = (term.pods for term in self.needs + self.avoids)
        return (*terms, *(spread.pods for spread in self.spreads if spread.hard))

    @cached_property
    def independent(self) -> bool:
        """Whether the pod has no required rule about other pods. Their rules may still select it."""
        return not (self.selectors or self.exclusive or self.shared_supply or self.unknown)


UNCOUPLED = Coupling()
UNKNOWN_COUPLING = Coupling(unknown=True)
