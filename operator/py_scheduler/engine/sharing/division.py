"""Divides each key among the queues, from the top down: first the guarantees, and then the rest by weight."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from py_scheduler.engine import work
from py_scheduler.engine.sharing.account import Account, Amounts, amounts
from py_scheduler.engine.sharing.supply import Stock
from py_scheduler.model.fair_queues import Key


def set_quotas(siblings: Sequence[Account], stock: Mapping[Key, Stock], above: Mapping[Key, int] | None = None) -> None:
    """Turns quotas into amounts. `above` has the guarantees that their parent states.

    A queue that states no guarantee has the sum of its children's, and has of a resource at least that of its models.
    """
    for account in siblings:
        quotas = [(key, quota, stock[key].total) for key, quota in account.spec.quotas.items()]
        work.count(5 + 3 * len(quotas))
        account.limits = {key: quota.limit.of(total) for key, quota, total in quotas if quota.limit}
        stated = {key: quota.guaranteed.of(total) for key, quota, total in quotas if quota.guaranteed}
        set_quotas(account.children, stock, stated)
        own = dict(amounts(each for child in account.children for each in child.guaranteed.items())) | stated
        for key, amount in amounts((Key(key.resource), n) for key, n in own.items() if key.model).items():
            own[key] = max(own.get(key, 0), amount)
        account.guaranteed, account.overcommitted = own, None
    for key, left in (above or {}).items():
        for account in sorted(siblings, key=lambda each: each.guaranteed.get(key, 0)):
            if account.guaranteed.get(key, 0) > left:
                account.guaranteed[key], account.overcommitted = left, key
            left -= account.guaranteed.get(key, 0)


def divide(
    tops: Sequence[Account], capacity: Mapping[Key, int], held: Mapping[Account, Amounts], frozen: Amounts
) -> None:
    """Sets every account's `entitled`. `held` is the leaves' demand beyond their pods.

    `frozen` is what broken queues use. It can't be reclaimed, so there is less to share. But it scales no guarantee
    down, or work would be evicted for another queue's mistake.
    """
    wanted: dict[Account, dict[Key, int]] = {}

    def want(account: Account) -> dict[Key, int]:
        total: dict[Key, int] = {}
        own: list[Mapping[Key, int]] = [account.use, account.waiting, account.awaited, held.get(account, {})]
        parts = map(want, account.children) if account.children else own
        for part in parts:
            for key, amount in part.items():
                total[key] = total.get(key, 0) + amount
        limits = account.limits
        wanted[account] = {key: min(n, limits.get(key, n)) for key, n in total.items() if n > 0 and key in capacity}
        return wanted[account]

    def share_out(siblings: Sequence[Account], totals: Mapping[Key, int]) -> None:
        asking: defaultdict[Key, list[Account]] = defaultdict(list)
        for account in siblings:
            account.entitled = {}
            for key in wanted[account]:
                asking[key].append(account)
        for key, accounts in asking.items():
            shares = _shares(key, totals[key], accounts, [wanted[account][key] for account in accounts])
            for account, share in zip(accounts, shares, strict=True):
                account.entitled[key] = share
        for account in siblings:
            if account.children:
                share_out(account.children, defaultdict(int, account.entitled))

    for top in tops:
        want(top)
    work.count(12 * len(wanted))
    totals = dict(capacity)
    for key in frozen.keys() & totals.keys():
        guarantees = (max(top.guaranteed.get(key, 0), top.guaranteed.get(Key(key.resource), 0)) for top in tops)
        promised = sum(map(min, guarantees, (wanted[top].get(key, 0) for top in tops)))
        totals[key] = max(totals[key] - frozen[key], min(totals[key], promised))
    share_out(tops, totals)


def _shares(key: Key, total: int, accounts: Sequence[Account], wants: list[int]) -> list[int]:
    if sum(wants) <= total:
        return wants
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
