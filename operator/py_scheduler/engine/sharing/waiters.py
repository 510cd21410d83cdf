"""The waiting sets that a change in the accounts could help, though no room has come free."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from py_scheduler.engine import work
from py_scheduler.engine.sharing.account import Account, Charges
from py_scheduler.engine.sharing.shares import Shares


class Want(NamedTuple):
    account: Account
    priority: int
    ask: Charges  # the least that would let a root of the set go on
    at_limit: bool
    reserves: bool  # quota; the reservation is reviewed whenever a pod under its limits comes or goes


class Waiters:
    def __init__(self) -> None:
        self._sets: dict[Want, dict[Hashable, None]] = {}
        self._wants: dict[Hashable, Want] = {}
        self._seen: dict[Want, object] = {}
        self._model_limits: dict[Want, list[int]] = {}

    def __bool__(self) -> bool:
        return bool(self._sets)

    def add(self, key: Hashable, want: Want) -> None:
        self.remove(key)
        self._wants[key] = want
        self._sets.setdefault(want, {})[key] = None
        self._seen.setdefault(want, _watched(want))
        self._model_limits.setdefault(want, _model_limits(want))

    def remove(self, key: Hashable) -> None:
        if (want := self._wants.pop(key, None)) is not None:
            del self._sets[want][key]
            if not self._sets[want]:
                del self._sets[want], self._seen[want], self._model_limits[want]

    def take_helped(self, shares: Shares, *, vacancies: bool) -> Iterator[Hashable]:
        """Call it after the accounts have changed. If room is held for `vacancies`, that may be borrowed too."""
        work.count(2 * len(self._sets) + len(shares.strained()))
        borrowed = vacancies or any(map(shares.borrows, shares.strained()))
        for want in [want for want in self._sets if self._is_helped(want, borrowed, bool(shares.books.with_uncharged))]:
            for key in list(self._sets[want]):
                self.remove(key)
                yield key

    def _is_helped(self, want: Want, borrowed: bool, uncharged: bool) -> bool:
        account, ask = want.account, want.ask
        if want.at_limit and all(
            each.use[key] + each.leaving[key] + amount <= each.limits[key]
            for each in account.path
            for key, amount in ask
            if key in each.limits
        ):
            return True
        # Such a limit may have kept it off free nodes, though it was told that it lacks room.
        if self._model_limits[want] and self._model_limits[want] != _model_limits(want):
            return True
        in_its_way = borrowed or (uncharged and account.stays_within(account.guaranteed, ask))
        if in_its_way and account.stays_within(account.entitled, ask):
            return True
        # With another entitlement it may no longer borrow, or the pods below it may.
        has_lower = any(each < want.priority for each in account.priorities)
        return (has_lower or want.reserves) and self._seen[want] != _watched(want)


def _watched(want: Want) -> object:
    if not want.reserves:
        return want.account.entitled
    return want.account.entitled, [each.use_changes for each in want.account.path if each.limits]


def _model_limits(want: Want) -> list[int]:
    return [amount for each in want.account.path for key, amount in each.limits.items() if key.model]
