"""What follows when the claims of several pods draw on the same free volumes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.storage import Claim
from py_scheduler.plugins.storage.claims import claim_refs, class_of, waits_for_consumer
from py_scheduler.plugins.storage.grants import GrantedVolumes
from py_scheduler.plugins.storage.supply import provisionable


class _CompetingClaims(NamedTuple):
    """The claims of one class that have yet to get a volume."""

    users: dict[Ref, list[str]]  # the UIDs of each claim's pods
    suitable: Mask  # a row for each distinct need, a column for each free volume
    provisions: bool


def most_served(pods: Sequence[Pod], nodes: Nodes, room: Ints, domains: Ints) -> Ints | None:
    """By domain id, an upper bound on the pods that get volumes in classes which can't provision."""
    bounds = []
    for competing in _competing_claims(pods, nodes.cluster):
        own = Counter(users[0] for users in competing.users.values() if len(users) == 1)
        if own and not competing.provisions:
            usable = _usable(competing.suitable.max(axis=0), nodes, room * max(own.values()), domains)
            bounds.append(len(pods) - len(own) + usable // min(own.values()))
    return np.min(bounds, axis=0) if bounds else None


def order_matters(pods: Sequence[Pod], nodes: Nodes) -> bool:
    """Whether giving a claim its smallest volume could be the wrong choice for the other claims.

    It could if a node reaches two pools, or if a claim can use some volume but not a larger one.
    """
    for competing in _competing_claims(pods, nodes.cluster):
        if len(competing.users) < 2:
            continue
        free_volumes = nodes.cluster.index(GrantedVolumes).free_volumes()
        wanted = competing.suitable.any(axis=0)
        drawn_on = np.isin(free_volumes.pair_pool, free_volumes.pool[wanted])
        pools = nodes.pick(np.bincount(free_volumes.pair_node[drawn_on], minlength=len(nodes.layout)))
        by_size = competing.suitable[:, wanted]
        if (pools > 1).any() or (by_size[:, :-1] > by_size[:, 1:]).any():
            return True
    return False


def _competing_claims(pods: Sequence[Pod], cluster: Cluster) -> Iterator[_CompetingClaims]:
    granted = cluster.index(GrantedVolumes)
    by_class: defaultdict[str, dict[Ref, Claim]] = defaultdict(dict)
    users: defaultdict[Ref, list[str]] = defaultdict(list)
    for pod in pods:
        for ref in claim_refs(pod):
            claim = cluster.objects.get(ref, Claim)
            if claim is None or not waits_for_consumer(claim, cluster) or claim.selected_node is not None:
                continue
            if not (granted.of(ref) or granted.free_volumes().promised(claim)):
                by_class[claim.needs.storage_class][ref] = claim
                users[ref].append(pod.uid)
    for claims in by_class.values():
        storage_class, taken = class_of(next(iter(claims.values())), cluster), granted.taken()
        assert storage_class is not None
        needs = dict.fromkeys(claim.needs for claim in claims.values())
        yield _CompetingClaims(
            {ref: users[ref] for ref in claims},
            np.array([granted.free_volumes().suitable(each, taken) for each in needs]),
            bool(provisionable(storage_class, cluster.layout).any()),
        )


def _usable(wanted: Mask, nodes: Nodes, room: Ints, domains: Ints) -> Ints:
    """By domain id, the volumes within reach. A pool counts for no more than its nodes have `room` for."""
    free_volumes = nodes.cluster.index(GrantedVolumes).free_volumes()
    count = int(domains.max(initial=0)) + 1
    domain_at, room_at = np.zeros((2, len(nodes.layout)), np.int64)
    domain_at[nodes.positions], room_at[nodes.positions] = domains, room
    cells, cell_of = np.unique(free_volumes.pair_pool * count + domain_at[free_volumes.pair_node], return_inverse=True)
    volumes = np.bincount(free_volumes.pool[wanted], minlength=len(free_volumes.pool))[cells // count]
    usable = np.minimum(volumes, np.bincount(cell_of, weights=room_at[free_volumes.pair_node]))
    return np.bincount(cells % count, weights=usable, minlength=count).astype(np.int64)
