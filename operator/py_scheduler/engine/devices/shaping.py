"""Derives the shape of a pod that needs devices: what it asks for, and what that counts as (see `catalog.py`)."""

import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

from msgspec.structs import replace

from py_scheduler.engine.derived.wanted import Lookup
from py_scheduler.engine.devices.catalog import CATALOG, Catalog
from py_scheduler.engine.devices.selection import selector
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.model.devices.claims import (
    CLAIM,
    MOST_RESULTS,
    TEMPLATE,
    Allocation,
    Claim,
    ClaimSpec,
    Template,
    Wanted,
)
from py_scheduler.model.devices.demands import Demand, Need, Served
from py_scheduler.model.devices.entries import ClaimEntry
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod, Unready
from py_scheduler.model.requests import ExtendedRequest
from py_scheduler.model.shapes import Shape

# Far above real use. They bound the work for one pod.
MOST_CLAIMS, MOST_ASKS, MOST_SELECTORS = 32, 256, 64

_shapes: WeakValueDictionary[Hashable, Shape] = WeakValueDictionary()


class NotReady(Exception):
    def __init__(self, message: str, *, unsupported: bool = False) -> None:
        self.why = Unready(message, unsupported)


class Found(NamedTuple):
    """One of a pod's claims, or the template that it will be made from."""

    source: Claim | Template
    shared: bool = False
    counted: bool = True  # of the pods that share a claim, only one counts its devices
    allocation: Allocation | None = None  # to be counted instead of what the claim asks for


def needs_devices(shape: Shape, catalog: Catalog) -> bool:
    return shape.resource_claims or any(each.resource in catalog.serving for each in shape.extended)


def source_of(entry: ClaimEntry, namespace: str, lookup: Lookup) -> Claim | Template:
    name = entry.resource_claim_name or entry.resource_claim_template_name
    if not name:
        raise NotReady(f"The entry {entry.name!r} of resourceClaims names no claim or template.", unsupported=True)
    ref = Ref(CLAIM if entry.resource_claim_name else TEMPLATE, namespace, name)
    found = lookup(ref)
    if not isinstance(found, Claim | Template):
        raise NotReady(f"{ref.kind} {name} doesn't exist.")
    if found.problem:
        raise NotReady(f"{ref.kind} {name} has something that we don't read: {found.problem}.", unsupported=True)
    if (fewest := found.spec.fewest_devices) > MOST_RESULTS:
        limit = f"Kubernetes gives no claim more than {MOST_RESULTS} devices"
        raise NotReady(f"{ref.kind} {name} asks for {fewest} devices, and {limit}.", unsupported=True)
    return found


def shape_with(
    written: Shape, claims: Sequence[Found], catalog: Catalog, *, by_node: bool = False, by_claim: bool = False
) -> Shape:
    """Raises NotReady. A bound pod has its extended resources `by_node` or `by_claim`."""
    if len(claims) > MOST_CLAIMS:
        raise NotReady(f"The pod has {len(claims)} resourceClaims; at most {MOST_CLAIMS} work.", unsupported=True)
    needs = tuple(
        Need(_with_classes(each.source, catalog), each.source.ref if each.shared else None, each.counted)
        for each in claims
    )
    counts: Counter[str] = Counter()
    for each in claims:
        counts.update(counts_of(each.source.spec, each.allocation, catalog) if each.counted else ())
    listed = {each.resource: written.requests[each.resource] for each in written.extended}
    listed = {resource: amount for resource, amount in listed.items() if resource in catalog.serving}
    for resource, amount in listed.items():
        if counted_as := catalog.counted_as.get(catalog.serving[resource].ref.name):
            counts[counted_as] += amount
        elif by_node:
            counts[resource] += amount
    demand = Demand(needs, _served(written, catalog), tuple(listed.items()))
    if by_claim:
        counts += unborrowed(demand, catalog)
    key = written, demand, tuple(sorted(counts.items()))
    if (shape := _shapes.get(key)) is None:
        _check_selectors(
            [*(ask.wanted for need in needs for ask in need.spec.asks), *(s.wanted for s in demand.served)]
        )
        requests, scored = (
            {**(Counter({name: n for name, n in amounts.items() if name not in listed}) + counts)}
            for amounts in (written.requests, written.scoring_requests)
        )
        shape = _shapes[key] = dataclasses.replace(
            written, requests=requests, scoring_requests=scored, devices=demand, written=written
        )
    return shape


def with_amounts(shape: Shape, amounts: Mapping[str, int]) -> Shape:
    """The shape once a plan has settled how many devices its claims take."""
    key = shape, tuple(amounts.items())
    return _shapes.get(key) or _shapes.setdefault(key, dataclasses.replace(shape, requests=dict(amounts)))


def as_placed(placement: Placement) -> Pod:
    """Its pod, with what its grants take among its requests."""
    pod, amounts = placement.pod, placement.amounts
    return pod if amounts is pod.shape.requests else replace(pod, shape=with_amounts(pod.shape, amounts))


def foreseen(shape: Shape, entries: Iterable[ClaimEntry], namespace: str, lookup: Lookup) -> Shape:
    """For a pod that doesn't exist yet. The shape stays as it is if its claims can't be told."""
    catalog = lookup(CATALOG)
    if not isinstance(catalog, Catalog) or not needs_devices(shape, catalog):
        return shape
    try:
        sources = [source_of(entry, namespace, lookup) for entry in entries]
        claims = [Found(each, isinstance(each, Claim), isinstance(each, Template)) for each in sources]
        return shape_with(shape, claims, catalog)
    except NotReady:
        return shape


def _with_classes(source: Claim | Template, catalog: Catalog) -> ClaimSpec:
    def filled(wanted: Wanted) -> Wanted:
        if (found := catalog.classes.get(wanted.device_class)) is None:
            asker = f"{source.ref.kind} {source.ref.name}"
            raise NotReady(f"DeviceClass {wanted.device_class}, which {asker} asks for, doesn't exist.")
        return replace(wanted, class_selectors=found.selectors)

    asks = tuple(tuple(replace(ask, wanted=filled(ask.wanted)) for ask in each) for each in source.spec.requests)
    return ClaimSpec(asks, source.spec.constraints)


def counts_of(spec: ClaimSpec, allocation: Allocation | None, catalog: Catalog) -> Counter[str]:
    """The resources in the allocation. With none, the least that the claim takes whichever alternatives it gets."""
    counts = Counter[str]()
    if allocation:
        resources = {ask.name: catalog.counted_as.get(ask.wanted.device_class) for ask in spec.asks}
        return Counter(filter(None, (resources.get(each.request) for each in allocation.picks if not each.admin)))
    for request in spec.requests:
        resource, *others = {catalog.counted_as.get(ask.wanted.device_class) for ask in request}
        if resource and not others and not request[0].admin:
            counts[resource] += min(ask.count or 1 for ask in request)
    return counts


def unborrowed(demand: Demand, catalog: Catalog) -> Counter[str]:
    """What the claim for extended resources takes beyond the pod's requests, if an init container can't borrow."""
    counts, requested = Counter[str](), dict(demand.listed)
    for each in demand.served:
        if resource := catalog.counted_as.get(each.wanted.device_class):
            counts[resource] += each.count - requested.pop(each.resource, 0)
    return +counts


def _served(shape: Shape, catalog: Catalog) -> tuple[Served, ...]:
    """A request for each container and resource.

    An init container borrows the smallest request that is large enough and whose containers don't run beside it. It
    can't put several together, since Kubernetes 1.34 maps only one to each container and resource.
    """
    found: list[Served] = []
    askers: list[ExtendedRequest] = []
    numbers: Counter[int] = Counter()
    asked = (each for each in shape.extended if each.resource in catalog.serving)
    for each in sorted(asked, key=lambda each: (each.ends_first, each.ends_first * -each.amount)):
        lenders = [
            (other.amount, at)
            for at, other in enumerate(askers if each.ends_first else ())
            if other.resource == each.resource
            and other.amount >= each.amount
            and (other.ends_first or other.number > each.number)
        ]
        if lenders:
            _, at = min(lenders)
            found[at] = replace(found[at], containers=(*found[at].containers, each.container))
            continue
        source = catalog.serving[each.resource]
        wanted = Wanted(device_class=source.ref.name, class_selectors=source.selectors)
        name = f"container-{each.number}-request-{numbers[each.number]}"
        found.append(Served(name, each.resource, (each.container,), wanted, each.amount))
        askers.append(each)
        numbers[each.number] += 1
    return tuple(found)


def _check_selectors(wanted: list[Wanted]) -> None:
    texts = {text: f"DeviceClass {each.device_class}" for each in wanted for text in each.class_selectors}
    texts |= {text: "A claim of the pod" for each in wanted for text in each.selectors}
    for count, most, what in ((len(wanted), MOST_ASKS, "requests"), (len(texts), MOST_SELECTORS, "selectors")):
        if count > most:
            raise NotReady(f"The pod's claims have {count} {what}; at most {most} work.", unsupported=True)
    for text, owner in texts.items():
        if problem := selector(text).problem:
            raise NotReady(f"{owner} has the selector {quoted(text)}, which we can't run: {problem}.", unsupported=True)


def quoted(text: str) -> str:
    """A selector, short enough for a message."""
    text = " ".join(text.split())
    return f"`{text[:117]}...`" if len(text) > 120 else f"`{text}`"
