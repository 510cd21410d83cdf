"""Divides each key among the queues, from the top down: first the guarantees, and then the rest by weight."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

from py_scheduler.engine import work
from py_scheduler.engine.sharing.account import Account, Amounts, amounts
from py_scheduler.engine.sharing.reach import Reach
from py_scheduler.model.fair_queues import Key


def set_quotas(siblings: Sequence[Account], stock: Mapping[Key, int], above: Mapping[Key, int] | None = None) -> None:
    """Turns quotas into amounts. `above` has the guarantees that their parent states.

    A queue that states no guarantee has the sum of its children's, and has of a resource at least that of its models.
    A parent's implicit leaf has what the other children leave.
    """
    for account in siblings:
        quotas = [(key, quota, stock[key]) for key, quota in account.spec.quotas.items()]
        work.count(5 + 3 * len(quotas))
        account.limits = {key: quota.limit.of(total) for key, quota, total in quotas if quota.limit}
        stated = {key: quota.guaranteed.of(total) for key, quota, total in quotas if quota.guaranteed}
        set_quotas(account.children, stock, stated)
        own = dict(amounts(each for child in account.children for each in child.guaranteed.items())) | stated
        for key, amount in amounts((Key(key.resource), n) for key, n in own.items() if key.model).items():
            own[key] = max(own.get(key, 0), amount)
        account.guaranteed, account.overcommitted, account.wanted = own, None, None
    for key, left in (above or {}).items():
        for account in sorted(siblings, key=lambda each: each.guaranteed.get(key, 0)):
            if account.guaranteed.get(key, 0) > left:
                account.guaranteed[key], account.overcommitted = left, key
            left -= account.guaranteed.get(key, 0)
        for account in siblings:
            if account.implicit and left:
                account.guaranteed[key] = left
                if key.model and (resource := Key(key.resource)) not in (above or {}):
                    account.guaranteed[resource] = account.guaranteed.get(resource, 0) + left


def sum_demand(accounts: Sequence[Account], divided: Collection[Key], held: Mapping[Account, Amounts]) -> None:
    """Brings `wanted` and `reaching` up to date, from the leaves up. `held` is the leaves' demand beyond their pods."""
    work.count(3 * len(accounts))
    whole = {key.resource: key for key in divided if not key.model}
    for account in accounts:
        parts: Sequence[Mapping[Key, int] | None]
        if account.children:
            sum_demand(account.children, divided, held)
            parts = [child.wanted for child in account.children] + [child.reaching for child in account.children]
        elif account.wanted is None:
            parts = account.use, account.waiting, account.awaited, held.get(account)
        else:
            continue
        limits, account.wanted, account.reaching = account.limits, {}, {}
        for key, amount in total_of(filter(None, parts)).items():
            if amount > 0 and key in divided:
                account.wanted[key] = min(amount, limits.get(key, amount))
            elif amount > 0 and key.resource in whole and isinstance(key.model, Reach):
                account.reaching[key] = min(amount, limits.get(whole[key.resource], amount))


def total_of(parts: Iterable[Mapping[Key, int]]) -> dict[Key, int]:
    total: dict[Key, int] = {}
    for part in parts:
        for key, amount in part.items():
            total[key] = total.get(key, 0) + amount
    return total


def divide(tops: Sequence[Account], capacity: Mapping[Key, int], frozen: Amounts) -> bool:
    """Sets every account's `entitled` from what `sum_demand` has found. Returns whether any has changed.

    `frozen` is what broken queues use. It can't be reclaimed, so there is less to share. But it scales no guarantee
    down, or work would be evicted for another queue's mistake.
    """
    totals = dict(capacity)
    for key in frozen.keys() & totals.keys():
        guarantees = (max(top.guaranteed.get(key, 0), top.guaranteed.get(Key(key.resource), 0)) for top in tops)
        promised = sum(map(min, guarantees, ((top.wanted or {}).get(key, 0) for top in tops)))
        totals[key] = max(totals[key] - frozen[key], min(totals[key], promised))
    return _share_out(tops, totals)


def _share_out(siblings: Sequence[Account], totals: Mapping[Key, int]) -> bool:
    given = [account.wanted or {} for account in siblings]
    short = [key for key, amount in total_of(given).items() if amount > totals.get(key, 0)]
    work.count(len(siblings) * (1 + 5 * len(short)))
    if short:
        given = [dict(each) for each in given]
    for key in short:
        asking = [at for at, each in enumerate(given) if key in each]
        shares = _shares(key, totals.get(key, 0), [siblings[at] for at in asking], [given[at][key] for at in asking])
        for at, share in zip(asking, shares, strict=True):
            given[at][key] = share
    changed = False
    for account, entitled in zip(siblings, given, strict=True):
        if entitled != account.entitled:
            account.entitled, changed = entitled, True
        if account.children:
            changed |= _share_out(account.children, entitled)
    return changed


def _shares(key: Key, total: int, accounts: Sequence[Account], wants: list[int]) -> list[int]:
    shares = [0] * len(wants)
    # A guarantee of a resource holds on any model, after the guarantees that name that model.
    for tier in dict.fromkeys([key, Key(key.resource)]):
        guarantees = [account.guaranteed.get(tier, 0) for account in accounts]
        _fill(shares, total, list(map(min, wants, guarantees)), guarantees)
    _fill(shares, total, wants, [account.weight for account in accounts])
    return shares


def _fill(shares: list[int], total: int, caps: list[int], weights: Sequence[float]) -> None:
    """Adds to the shares in proportion to the weights, until each has its cap or they come to the total."""
    left = total - sum(shares)
    rising = [at for at, cap in enumerate(caps) if cap > shares[at]]
    rising.sort(key=lambda at: (shares[at] - caps[at]) / weights[at])  # the last is the first to be full
    weight = math.fsum(weights[at] for at in rising)
    while rising and (caps[rising[-1]] - shares[rising[-1]]) * weight <= left * weights[rising[-1]]:
        at = rising.pop()
        left, weight, shares[at] = left - (caps[at] - shares[at]), weight - weights[at], caps[at]
    exact = {at: max(0, left) * weights[at] / weight for at in rising}
    over = left - sum(map(int, exact.values()))
    for at in sorted(exact, key=lambda at: (int(exact[at]) - exact[at], at)):
        shares[at] = min(caps[at], shares[at] + int(exact[at]) + (over > 0))
        over -= 1
