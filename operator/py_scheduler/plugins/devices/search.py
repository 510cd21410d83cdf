"""Finds devices on one node for all of a pod's claims together. The first fit in the order of the shelf wins.

It is a depth-first search that counts before it chooses. Once a device has failed, all that are like it are skipped,
and no state is searched twice. So asking for one device more than there is costs no search at all.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from operator import add, le, or_
from typing import NamedTuple

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import PLENTY
from py_scheduler.model.devices.claims import MOST_RESULTS, Ask, ClaimSpec, Constraint
from py_scheduler.model.devices.shelves import positions
from py_scheduler.plugins.devices.menu import Menu, Offer, Question, Vector
from py_scheduler.plugins.devices.taken import Stock

MOST_STEPS = 5000  # devices that are tried
STEP_TICKS = 10


class GaveUp(Exception):
    pass


class Choice(NamedTuple):
    claim: int  # an index into the specs
    ask: Ask
    alternative: int
    position: int
    takes: Vector | None  # None for the whole device


class _Option(NamedTuple):
    """An `Ask` on this node."""

    ask: Ask
    alternative: int
    offer: Offer
    size: int  # how many devices it takes
    rules: tuple[int, ...]  # the indexes of the constraints that cover it


class _Request(NamedTuple):
    claim: int
    options: list[_Option]


class _State(NamedTuple):
    stock: Stock
    allowed: tuple[int, ...]  # for each constraint, the devices that would still meet it
    in_claim: int = 0  # the whole devices that the claim in hand has
    results: int = 0  # and the number of all its devices


class Search:
    def __init__(self, specs: Sequence[ClaimSpec], question: Question, menu: Menu) -> None:
        offers = dict(zip(question.wanted, menu.offers, strict=True))
        alike = dict(zip(question.attributes, menu.alike, strict=True))
        self._rules: list[tuple[Constraint, tuple[int, ...]]] = []
        self._requests: list[_Request] = []
        for claim, spec in enumerate(specs):
            rules = list(enumerate(spec.constraints, len(self._rules)))
            self._rules += [(rule, alike[rule.attribute]) for rule in spec.constraints]
            for request in spec.requests:
                work.spend(len(request) * (3 + len(rules)))
                options = [
                    _Option(ask, at, offers[ask.wanted], count, tuple(n for n, rule in rules if rule.covers(ask)))
                    for at, ask in enumerate(request)
                    if (count := _count(ask, offers[ask.wanted], menu))
                ]
                self._requests.append(_Request(claim, options))
        self._capacities, self._draws = dict(menu.capacities), dict(menu.draws)
        self._shareable = _set_of(self._capacities)
        self._takes = {option.offer: dict(option.offer.takes) for option in self._options}

    def run(self, stock: Stock) -> list[Choice] | None:
        """Raises GaveUp."""
        self._failed: set[Hashable] = set()
        self._steps = 0
        # One generator for each request that has its devices, since a pod may have more than recursion allows.
        path: list[Iterator[tuple[_State, list[Choice]]]] = []
        chosen: list[list[Choice]] = []
        state = self._start(stock)
        while len(path) < len(self._requests):
            path.append(self._ways(len(path), state))
            while (way := next(path[-1], None)) is None:
                path.pop()
                if not path:
                    return None
            state, chosen[len(path) - 1 :] = way[0], [way[1]]
        return [choice for some in chosen for choice in some]

    def copies(self, stock: Stock) -> int:
        """An upper bound on how often all the claims fit."""
        state = self._start(stock)
        most = self._copies(self._requests, state)
        for index, (rule, sets) in enumerate(self._rules):
            covered = [each for each in self._requests if all(index in option.rules for option in each.options)]
            if covered and not rule.distinct:
                most = min(most, sum(self._copies(covered, state, within) for within in sets))
            elif covered and not self._shareable and not any(o.ask.admin for each in covered for o in each.options):
                # Each copy takes at most one device of each value.
                free = reduce(or_, (self._free(option, state) for each in covered for option in each.options), 0)
                each_takes = sum(min((option.size for option in each.options), default=1) for each in covered)
                while most and sum(min(most, (free & within).bit_count()) for within in sets) < most * each_takes:
                    most -= 1
        return most

    def free(self, ask: Ask, stock: Stock) -> int:
        """The devices that one request could have if it were alone and had no constraint."""
        options = (option._replace(rules=()) for option in self._options if option.ask is ask)
        return reduce(or_, (self._free(option, _State(stock, ())) for option in options), 0)

    @property
    def _options(self) -> list[_Option]:
        return [option for request in self._requests for option in request.options]

    def _start(self, stock: Stock) -> _State:
        return _State(stock, tuple(reduce(or_, sets, 0) for _, sets in self._rules))

    def _ways(self, index: int, state: _State) -> Iterator[tuple[_State, list[Choice]]]:
        """The ways to serve one request. It is asked for the next only if all later requests have failed."""
        request, rest = self._requests[index], self._requests[index:]
        if index and self._requests[index - 1].claim != request.claim:
            state = state._replace(in_claim=0, results=0)
        open_rules = sorted({rule for each in rest for option in each.options for rule in option.rules})
        key = index, state._replace(allowed=tuple(state.allowed[rule] for rule in open_rules))
        if key in self._failed or not self._copies(rest, state):
            return
        for option in request.options:
            if state.results + option.size <= MOST_RESULTS:
                for after, taken in self._sets(option, option.size, self._free(option, state), state, rest[1:]):
                    takes = self._takes[option.offer]
                    yield after, [Choice(request.claim, option.ask, option.alternative, n, takes.get(n)) for n in taken]
        self._failed.add(key)

    def _sets(
        self, option: _Option, count: int, among: int, state: _State, later: Sequence[_Request]
    ) -> Iterator[tuple[_State, list[int]]]:
        if not count:
            yield state, []
            return
        distinct = [self._rules[rule][1] for rule in option.rules if self._rules[rule][0].distinct]
        while among.bit_count() >= count and all(sum(bool(among & s) for s in sets) >= count for sets in distinct):
            self._steps += 1
            if self._steps > MOST_STEPS:
                raise GaveUp
            work.spend(STEP_TICKS)
            position = next(positions(among))
            after = self._take(option, position, state)
            # Devices that draw on counters have no twins, so a choice that starves a later request must fail at once.
            if not self._draws or self._copies(later, after):
                left = among & self._free(option, after) & ~(1 << position)
                for final, others in self._sets(option, count - 1, left, after, later):
                    yield final, [position, *others]
            # Admin access may choose between a device that is in use and its twin that is not.
            busy = state.stock.busy
            among &= ~(self._twins[position] & (busy if busy >> position & 1 else ~busy))

    def _free(self, option: _Option, state: _State) -> int:
        """The devices that the option could take next."""
        stock, free = state.stock, option.offer.able & ~state.in_claim
        for rule in option.rules:
            free &= state.allowed[rule]
        if option.ask.admin:
            return free
        free &= ~stock.busy
        if self._draws or stock.shares:
            shares, takes = dict(stock.shares), self._takes[option.offer]
            for at in work.each(positions(free), 1):
                if at in shares:
                    fits = all(map(le, map(add, shares[at], takes[at]), self._capacities[at]))
                else:
                    fits = all(stock.counters[counter] >= drawn for counter, drawn in self._draws.get(at, ()))
                free ^= (not fits) << at
        return free

    def _take(self, option: _Option, position: int, state: _State) -> _State:
        bit, allowed = 1 << position, list(state.allowed)
        for rule in option.rules:
            constraint, sets = self._rules[rule]
            same = next(each for each in sets if each & bit)
            allowed[rule] &= ~same if constraint.distinct else same
        busy, shares, counters = state.stock.busy, dict(state.stock.shares), list(state.stock.counters)
        whole = bit & ~self._shareable
        if not option.ask.admin:
            for counter, drawn in () if position in shares else self._draws.get(position, ()):
                counters[counter] -= drawn
            busy |= whole
            if not whole:
                takes = self._takes[option.offer][position]
                shares[position] = tuple(map(add, shares[position], takes)) if position in shares else takes
        stock = Stock(busy, tuple(sorted(shares.items())), tuple(counters))
        return _State(stock, tuple(allowed), state.in_claim | whole, state.results + 1)

    def _copies(self, requests: Sequence[_Request], state: _State, within: int = -1) -> int:
        """An upper bound on how often these requests fit, from counting the devices that they could have."""
        work.spend(2 + 2 * len(requests))
        most, asked = PLENTY, defaultdict[int, int](int)  # how many must come from each set of whole devices
        for request in requests:
            free = [(option, self._free(option, state._replace(in_claim=0)) & within) for option in request.options]
            free = [(option, devices) for option, devices in free if devices.bit_count() >= option.size]
            if not free:
                return 0
            if any(option.ask.admin for option, _ in free):
                continue
            if (devices := reduce(or_, (devices for _, devices in free))) & self._shareable:
                (option, _), *others = free
                most = most if others else min(most, self._places(option, devices, state.stock) // option.size)
            else:
                asked[devices] += min(option.size for option, _ in free)
        work.spend(len(asked) ** 2 / 4)
        for devices in {*asked, reduce(or_, asked, 0)} - {0}:
            most = min(most, devices.bit_count() // sum(n for some, n in asked.items() if not some & ~devices))
        return most

    def _places(self, option: _Option, devices: int, stock: Stock) -> int:
        """How many of the option's requests for one device these devices have room for."""
        shares, places = dict(stock.shares), (devices & ~self._shareable).bit_count()
        for at in positions(devices & self._shareable):
            capacities = self._capacities[at]
            amounts = zip(
                capacities, shares.get(at, (0,) * len(capacities)), self._takes[option.offer][at], strict=True
            )
            places += min(((has - used) // takes for has, used, takes in amounts if takes), default=PLENTY)
        return places

    @cached_property
    def _twins(self) -> dict[int, int]:
        """For each device, those that no request or constraint can tell from it."""
        offered = list({option.offer.able for option in self._options})
        sets = [*offered, *(each for _, some in self._rules for each in some if each.bit_count() > 1)]
        sets += [reduce(or_, some, 0) for _, some in self._rules]
        marks: dict[int, Hashable] = {
            at: (at if at in self._capacities else None, self._draws.get(at), *[each >> at & 1 for each in sets])
            for at in work.each(positions(reduce(or_, offered, 0)), 1 + len(sets) / 10)
        }
        twins: defaultdict[Hashable, int] = defaultdict(int)
        for at, mark in marks.items():
            twins[mark] |= 1 << at
        return {at: twins[mark] for at, mark in marks.items()}


def _count(ask: Ask, offer: Offer, menu: Menu) -> int:
    """How many devices an ask takes here, or 0 if it can't be served. Asking for all needs every pool to be whole."""
    if ask.count is not None:
        return ask.count
    return 0 if menu.unusable_pool else offer.large_enough.bit_count()


def _set_of(devices: Iterable[int]) -> int:
    return sum(1 << at for at in devices)
