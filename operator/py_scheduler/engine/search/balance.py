"""Fits items into bins by local search: pods into nodes, or groups into domains.

Every item gets a bin, largest first and by best fit, even if that overfills it. Then each overfull bin is paired with
others, and up to two items cross in each direction wherever that lowers the weighted excess. Where nothing does, the
bin's weight rises until its excess is cheaper somewhere else. Many pairs are evaluated at once.
"""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Ints, Mask
from py_scheduler.engine.search import costs
from py_scheduler.engine.search.problem import StepBudget

NOWHERE = -1
PAIRS = 128
WEIGHT_GROWTH = 2.0
MOST_WEIGHT = 1e4
FORBIDDEN = 1e12
NEGLIGIBLE = 1e-6
VIOLATION_COST = 0.03  # for each bin that is overfull or has a conflict, in units of an average bin's capacity

# Each bin of a pair offers this many of its items. A trade is a column that says which offered items change bins.
OFFERED = 4
_OFFERS = [offer for offer in product((0, 1), repeat=OFFERED) if sum(offer) <= 2]
_TRADES = np.array([mine + theirs for mine in _OFFERS[1:] for theirs in _OFFERS], np.float32).T
_SIDE = np.repeat([1, -1], OFFERED)
_SHIFTS = (_TRADES * _SIDE[:, None]).astype(np.float32)
_ONE, _OTHER = np.array(list(combinations(range(2 * OFFERED), 2))).T
_BOTH = _SHIFTS[_ONE] * _SHIFTS[_OTHER]
_CROSSING = [trade.nonzero()[0].tolist() for trade in _TRADES.T]


@dataclass(frozen=True)
class Conflict:
    """Kinds of items that may not share a domain."""

    domain: Ints  # by bin; 0 is no domain
    between: Floats  # by kind and kind, 1 or 0


class Balance:
    """`size` and `allowed` have a row for each kind of item, and each kind must be allowed some bin."""

    def __init__(
        self,
        *,
        kinds: Ints,
        size: Floats,
        allowed: Mask,
        capacity: Floats,
        conflicts: list[Conflict],
        random: np.random.Generator,
        budget: StepBudget,
    ) -> None:
        budget.spend(4 + (2 * allowed.size + capacity.size) // costs.ENTRIES_PER_STEP)
        self._random, self._budget = random, budget
        binding = _binding(size[kinds], capacity[allowed.any(axis=0)])
        size, capacity = size[:, binding], capacity[:, binding]
        self.at = np.full(len(kinds), NOWHERE)
        # The last item is a blank, which pads the offer of a bin that has few items.
        self._kind = np.append(kinds, len(size))
        self._size = np.vstack([size, np.zeros(len(binding))])[self._kind].T.copy()
        self._allowed = np.vstack([allowed, np.ones(len(capacity), np.bool_)])
        self._choices = allowed.sum(axis=1)
        self._first_choice = np.cumsum(self._choices) - self._choices
        self._bins = allowed.nonzero()[1]
        self._excess = -capacity.T.copy()
        total = np.maximum(capacity.sum(axis=0), 1)
        self._scale = len(capacity) / total * np.clip(self._size.sum(axis=1) / total, 0.01, 1)
        self._weight = np.ones(self._excess.shape, np.float32)
        self._conflicts = [_ConflictCounts(conflict) for conflict in conflicts]

    def fill(self, start: Ints, *, tightly: bool) -> None:
        """Gives every item a bin: the one in `start` if that is still allowed, else the one that it overfills least.

        Ties go to the fullest bin if `tightly`, and otherwise to the emptiest.
        """
        kinds = self._kind[:-1]
        stays = (start != NOWHERE) & self._allowed[kinds, start]
        kept, new = stays.nonzero()[0], (~stays).nonzero()[0]
        self._put(kept, start[kept])
        bulk = self._scale @ self._size[:, new] / np.sqrt(self._choices[kinds[new]])
        for item in new[np.argsort(-bulk, kind="stable")].tolist():
            bins = self._allowed[kinds[item]].nonzero()[0]
            self._budget.spend(1 + 2 * len(bins) * len(self._scale) // costs.ENTRIES_PER_STEP)
            before = self._excess.take(bins, axis=1)
            after = before + self._size[:, item, None]
            cost = self._scale @ (np.maximum(after, 0) - np.maximum(before, 0))
            for counts in self._conflicts:
                cost += counts.near[counts.domain[bins], kinds[item]] * counts.weight[counts.domain[bins]]
            leftover = self._scale @ np.abs(after) * NEGLIGIBLE
            self.at[item] = best = bins[(cost + leftover if tightly else cost - leftover).argmin()]
            self._excess[:, best] += self._size[:, item]
            for counts in self._conflicts:
                counts.near[counts.domain[best]] += counts.between[kinds[item]]

    def settle(self, patience: int) -> Ints:
        """Trades items until no bin is violated, or `patience` tries in a row bring no improvement.

        Leaves the best assignment in `at`, and returns the bins that are violated in it.
        """
        least, tries, best, at = np.inf, 0, self.at, self.at
        while True:
            violated = self._violated()
            cost = VIOLATION_COST * len(violated) + self._scale @ np.maximum(self._excess, 0).sum(axis=1)
            tries += 1
            if cost < least - NEGLIGIBLE:
                least, tries, best, at = cost, 0, violated, self.at.copy()
            if not len(violated) or tries > patience:
                self.at = at
                return best
            self._trade(violated)

    def _violated(self) -> Ints:
        """The bins that are overfull, or hold an item that is in a conflict."""
        violated = self._excess.max(axis=0, initial=0) > 0
        for counts in self._conflicts:
            violated[self.at[counts.of(self._kind[:-1], self.at) > 0]] = True
        return np.flatnonzero(violated)

    def _trade(self, violated: Ints) -> None:
        """Makes the best trades that share no bin, and raises the weights of violated bins that found none."""
        here, there, items = self._pairs(violated)
        entries = len(here) * _TRADES.shape[1] * (len(self._scale) + len(self._conflicts) + 1)
        self._budget.spend(5 + 2 * len(self._conflicts) + (entries + 15 * len(self.at)) // costs.TRADE_ENTRIES_PER_STEP)
        change = self._changes(here, there, items)
        trades = change.argmin(axis=1)
        gains = change[np.arange(len(here)), trades]
        busy: set[int] = set()
        stuck = np.zeros(self._excess.shape[1], np.bool_)
        stuck[here] = True
        stuck[here[gains < -NEGLIGIBLE]] = False
        moved: list[int] = []
        to: list[int] = []
        good = (gains < NEGLIGIBLE).nonzero()[0]
        good = good[gains[good].argsort(kind="stable")]
        for pair, a, b in zip(good.tolist(), here[good].tolist(), there[good].tolist(), strict=True):
            if a not in busy and b not in busy:
                busy.update((a, b))
                for slot in _CROSSING[trades[pair]]:
                    if items[pair, slot] < len(self.at):
                        moved.append(items[pair, slot])
                        to.append(b if slot < OFFERED else a)
        self._weight[(self._excess > 0) & stuck] *= WEIGHT_GROWTH
        for counts in self._conflicts:
            in_conflict = counts.of(self._kind[:-1], self.at) > 0
            counts.weight[counts.domain[self.at[in_conflict & stuck[self.at]]]] *= WEIGHT_GROWTH
            np.minimum(counts.weight, MOST_WEIGHT, out=counts.weight)
        if self._weight.max(initial=0) > MOST_WEIGHT:
            np.sqrt(self._weight, out=self._weight)
        if moved:
            self._put(np.array(moved), np.array(to))

    def _pairs(self, violated: Ints) -> tuple[Ints, Ints, Ints]:
        """Random violated bins, each with a bin that one of its items may go to, and the items that both offer."""
        random, bins = self._random, self._excess.shape[1]
        order = np.argsort(self.at + random.random(len(self.at)))
        counts = np.bincount(self.at, minlength=bins)
        starts = np.cumsum(counts) - counts
        draws = random.random((3, PAIRS))
        here = violated[(draws[0] * len(violated)).astype(np.int64)]
        kinds = self._kind[order[starts[here] + (draws[1] * counts[here]).astype(np.int64)]]
        there = self._bins[self._first_choice[kinds] + (draws[2] * self._choices[kinds]).astype(np.int64)]
        here, there = np.divmod(np.unique((here * bins + there)[here != there]), bins)
        both, slots = np.stack([here, there], axis=1)[:, :, None], np.arange(OFFERED)
        items = np.where(slots < counts[both], order.take(starts[both] + slots, mode="clip"), len(self.at))
        return here, there, items.reshape(len(here), 2 * OFFERED)

    def _changes(self, here: Ints, there: Ints, items: Ints) -> Floats:
        """By pair and trade, the change in weighted excess."""
        kinds = self._kind[items]
        source = np.where(_SIDE > 0, here[:, None], there[:, None])
        target = np.where(_SIDE > 0, there[:, None], here[:, None])
        each = ~self._allowed[kinds, target] * FORBIDDEN
        change = each.astype(np.float32) @ _TRADES
        for counts in self._conflicts:
            change += counts.change(kinds, source, target)
        same_load = np.ones(change.shape, np.bool_)
        for size, excess, weight, scale in zip(self._size, self._excess, self._weight, self._scale, strict=True):
            shift = (size[items] * scale).astype(np.float32) @ _SHIFTS
            same_load &= np.abs(shift) < NEGLIGIBLE
            for bins, sign in ((here, -1), (there, 1)):
                before = (excess[bins, None] * scale).astype(np.float32)
                after = before + shift if sign > 0 else before - shift
                np.maximum(after, 0, out=after)
                after -= np.maximum(before, 0)
                after *= weight[bins, None]
                change += after
        # Penalises trades that change no load, so that those which do are chosen even when they gain nothing yet.
        change += same_load * np.float32(4 * NEGLIGIBLE)
        change += (self._random.random(change.shape[1]) * NEGLIGIBLE / 2).astype(np.float32)
        return change  # type: ignore[no-any-return]

    def _put(self, items: Ints, bins: Ints) -> None:
        placed = items[self.at[items] != NOWHERE]
        for some, where, sign in ((placed, self.at[placed], -1), (items, bins, 1)):
            np.add.at(self._excess.T, where, sign * self._size.T[some])
            for counts in self._conflicts:
                self._budget.spend(4 * len(some) * len(counts.between) // costs.ENTRIES_PER_STEP)
                np.add.at(counts.near, counts.domain[where], sign * counts.between[self._kind[some]])
        self.at[items] = bins


def _binding(size: Floats, capacity: Floats) -> list[int]:
    """The measures that need checking: those that can run out, and not only after another has."""
    kept = [measure for measure in range(size.shape[1]) if size[:, measure].sum() > capacity[:, measure].min()]
    size, capacity = size[:, kept], capacity[:, kept]
    # `ratio[m, o]` is the most of m that an item takes for each unit of o.
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.where(size[:, :, None] > 0, size[:, :, None] / size[:, None, :], 0).max(axis=0)
        implied = (ratio * capacity[:, None, :] <= capacity[:, :, None]).all(axis=0)
    left = list(range(len(kept)))
    for measure in reversed(range(len(kept))):
        if any(implied[measure, other] for other in left if other != measure):
            left.remove(measure)
    return [kept[measure] for measure in left]


class _ConflictCounts:
    def __init__(self, conflict: Conflict) -> None:
        self.domain = conflict.domain
        self.between = np.pad(conflict.between, (0, 1))
        self.near = np.zeros((self.domain.max() + 1, len(self.between)))  # by domain and kind, the items in conflict
        self.weight = np.append(0.0, np.full(self.domain.max(), 0.25))

    def of(self, kinds: Ints, bins: Ints) -> Floats:
        """The weighted conflicts of items of these kinds in these bins."""
        domain = self.domain[bins]
        weighted: Floats = (self.near[domain, kinds] - self.between[kinds, kinds]) * self.weight[domain]
        return weighted

    def change(self, kinds: Ints, source: Ints, target: Ints) -> Floats:
        """By pair and trade, the change in weighted conflicts: that of each item alone, corrected for two that move."""
        old, new = self.domain[source], self.domain[target]
        each = (self.near[new, kinds] * self.weight[new] - self.of(kinds, source)) * (old != new)
        weights = ((self.weight[old] + self.weight[new]) * (old != new))[:, :1]
        both = self.between[kinds[:, _ONE], kinds[:, _OTHER]] * weights
        change: Floats = each.astype(np.float32) @ _TRADES + both.astype(np.float32) @ _BOTH
        return change
