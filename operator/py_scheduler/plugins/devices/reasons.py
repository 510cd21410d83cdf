"""Says which request, selector or constraint keeps some claims off a node."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from py_scheduler.engine.devices.shaping import quoted
from py_scheduler.model.devices.claims import MOST_RESULTS, Ask, ClaimSpec
from py_scheduler.plugins.devices.menu import Menu, Offer, Question
from py_scheduler.plugins.devices.search import GaveUp, Search
from py_scheduler.plugins.devices.taken import Stock

GAVE_UP = "node(s) allow too many combinations of devices to search; narrow the claim's selectors"
TOLD_APART = 8  # constraints


def why_not(specs: Sequence[ClaimSpec], question: Question, menu: Menu, stock: Stock) -> str:
    """For claims that don't fit. It reads well after a count."""
    search, offers = Search(specs, question, menu), dict(zip(question.wanted, menu.offers, strict=True))
    for request in (request for spec in specs for request in spec.requests):
        lacks = [_lack(ask, offers[ask.wanted], menu, search.free(ask, stock), stock) for ask in request]
        if all(lacks):
            return f"node(s) {lacks[0]}" + ", and suit no other alternative" * (len(request) > 1)

    def fits(changed: Sequence[ClaimSpec], on: Menu = menu) -> bool:
        with suppress(GaveUp):
            return Search(changed, question, on).run(stock) is not None
        return False

    rules = [rule for spec in specs for rule in spec.constraints]
    for rule in rules[:TOLD_APART]:
        if fits([replace(spec, constraints=tuple(r for r in spec.constraints if r is not rule)) for spec in specs]):
            among = f" for {' and '.join(rule.requests)}" if rule.requests else ""
            return f"node(s) have no free devices that meet {rule}{among}"
    if rules and fits([replace(spec, constraints=()) for spec in specs]):
        return f"node(s) have no free devices that meet {' and '.join(dict.fromkeys(map(str, rules)))}"
    if menu.draws and fits(specs, replace(menu, draws=())):
        return "node(s) have too little left of the counters that the devices share"
    if any(spec.fewest_devices > MOST_RESULTS for spec in specs):
        return f"node(s) can't give one claim more than {MOST_RESULTS} devices"
    return "node(s) have too few free devices for all the requests together"


def _lack(ask: Ask, offer: Offer, menu: Menu, free: int, stock: Stock) -> str | None:
    """The first condition that leaves the request too few devices."""
    wanted, request = ask.wanted, f"request {ask.name}"
    if ask.count is None and menu.unusable_pool:
        return f"have a pool of devices that is incomplete or invalid, and {request} asks for all"
    least = ask.count or 1
    some = "no device" if least == 1 else f"fewer than {least} devices"
    failure = f"; a selector failed on some devices, which rules them out: {offer.failure}" if offer.failure else ""
    if offer.in_class.bit_count() < least:
        return f"have {some} of class {wanted.device_class} for {request}{failure * (not wanted.selectors)}"
    for text, left in zip(wanted.selectors, offer.selected, strict=True):
        if left.bit_count() < least:
            return f"have {some} matching {quoted(text)} for {request}{failure}"
    if offer.large_enough.bit_count() < least:
        return f"have {some} with the capacity for {request}"
    need = ask.count or offer.large_enough.bit_count()
    if offer.tolerated.bit_count() < need:
        return f"have devices with a taint that {request} doesn't tolerate"
    if offer.able.bit_count() < need:
        trouble = "in a pool that is incomplete or invalid" if menu.unusable_pool else "with fields that we don't read"
        return f"have the devices for {request} only {trouble}"
    if need > MOST_RESULTS:
        return f"can't give one claim more than {MOST_RESULTS} devices"
    if free.bit_count() >= need:
        return None
    if (offer.able & ~stock.busy).bit_count() < need:
        return f"have too few free devices for {request}{failure}"
    return f"have too little capacity, or too little of a shared counter, left for {request}"
