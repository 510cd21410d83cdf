"""What is shared, how much of it the cluster has, and what a pod is charged."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.plugin import Cure, PluginError
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.pace import Ration
from py_scheduler.engine.sharing.account import Charges
from py_scheduler.engine.sharing.reach import Pools, Reach
from py_scheduler.model.accelerators import is_accelerator
from py_scheduler.model.fair_queues import Key
from py_scheduler.model.nodes import Node
from py_scheduler.model.pods import Pod
from py_scheduler.model.quantity import LARGEST
from py_scheduler.model.settings import Settings
from py_scheduler.model.shapes import Shape

KEPT_SHAPES = 20_000
CHECK_TICKS = 20_000  # for asking whether work could ever fit; after that it is taken to
CHECK_SHARE, CHECK_BURST = 0.1, 200_000  # for all work that is new


class Checks:
    """The ration of the time for asking whether new work could ever fit."""

    def __init__(self) -> None:
        self.now = -math.inf
        self.rationed = False  # not for the work that is there at the start, so that a restart moves no entitlement
        self._ration = Ration(CHECK_SHARE, CHECK_BURST)

    @property
    def clear_at(self) -> float:
        return self._ration.clear_at

    @property
    def open(self) -> bool:
        return self._ration.clear_at <= self.now

    @contextmanager
    def charged(self) -> Iterator[None]:
        with work.allowance() as meter:
            yield
        if self.rationed:
            self._ration.charge(meter.spent, self.now)


class Capacity(NamedTuple):
    usable: dict[Key, int]  # the most that the work could have in use at once
    open_to_all: dict[Key, int]  # on the nodes that all of it may use


class Supply:
    def __init__(self, cluster: Cluster, rules: Mapping[str, Rules], settings: Settings, named: Iterable[Key]) -> None:
        self.label = settings.fair_share.model_label
        self.checks = Checks()
        self.guessed = False  # some pod's `demand` has not been checked
        self._cluster = cluster
        self._rules = rules
        self._patterns = settings.accelerators
        self._named = set(named)
        self._resources = {key.resource for key in self._named}
        self._by_model = {key.resource for key in self._named if key.model}
        self._charges: dict[tuple[Shape, str, str], Charges] = {}
        self._demands: dict[tuple[Shape, str, bool], Charges | None] = {}
        self._doubted: dict[tuple[Shape, str, bool], Charges | None] = {}  # old answers, and guesses

    def charges(self, requests: Mapping[str, int], model: str = "", reach: Reach | None = None) -> Charges:
        found = []
        for name, amount in requests.items():
            accelerator = is_accelerator(name, self._patterns)
            if amount and (accelerator or name in self._resources):
                found.append((Key(name), amount))
                if model and (accelerator or name in self._by_model):
                    found.append((Key(name, model), amount))
                if reach:
                    found.append((Key(name, reach), amount))
        return tuple(found)

    def on_node(self, pod: Pod, name: str) -> Charges:
        node = self._cluster.nodes.get(name)
        key = pod.shape, pod.scheduler, node.labels.get(self.label, "") if node else ""
        if (found := self._charges.get(key)) is None:
            if len(self._charges) >= KEPT_SHAPES:
                self._charges.clear()
            reach = Reach.of(pod) if pod.scheduler in self._rules else None
            found = self._charges[key] = self.charges(pod.shape.requests, key[2], reach)
        return found

    def withheld(self, pod: Pod, name: str) -> Charges:
        """What a pod in no queue takes from the queues. That is no more than its node has, which may be gone."""
        node = self._cluster.nodes.get(name)
        has = node.allocatable if node else {}
        return tuple((key, min(n, has[key.resource])) for key, n in self.on_node(pod, name) if has.get(key.resource))

    def demand(self, pod: Pod, *, in_a_gang: bool) -> Charges | None:
        """Of a pod that waits; None if no node could ever take it. It counts for a model if it can use no other.

        If the ration for checks is used up, the answer is an old one, or else that any node could take it.
        """
        key = pod.shape, pod.scheduler, in_a_gang
        if key in self._demands:
            return self._demands[key]
        if self.checks.open:
            with self.checks.charged():
                self.check_again(pod, in_a_gang=in_a_gang)
            return self._demands[key]
        if key not in self._doubted:
            if len(self._doubted) >= KEPT_SHAPES:
                self._doubted.clear()
            self._doubted[key] = self.charges(pod.shape.requests, "", Reach.of(pod))
        self.guessed |= self._doubted[key] != ()
        return self._doubted[key]

    def check_again(self, pod: Pod, *, in_a_gang: bool) -> None:
        """Makes sure that `demand` has a fresh answer."""
        if (key := (pod.shape, pod.scheduler, in_a_gang)) not in self._demands:
            if len(self._demands) >= KEPT_SHAPES:
                self._doubted, self._demands = self._demands, {}
            self._demands[key] = self.charges(pod.shape.requests) and self._demand(pod, in_a_gang)

    def doubt_demands(self) -> None:
        self._doubted, self._demands, self.guessed = self._demands, {}, False

    def stock(self) -> dict[Key, int]:
        """What all nodes have of each key that is divided.

        A resource is divided by model if there are several, or a queue names one.
        """
        layout, found = self._cluster.layout, dict.fromkeys(self._named, 0)
        models = layout.domains(self.label)
        for name in layout.resources:
            if (accelerator := is_accelerator(name, self._patterns)) or name in self._resources:
                work.count(10 + len(layout) / 60)
                totals = models.total(layout.allocatable(name)).tolist()
                found[Key(name)] = sum(totals)
                several = accelerator and np.count_nonzero(totals) > 1
                for model, amount in zip(models.values, totals, strict=True):
                    if model and amount and (several or Key(name, model) in self._named):
                        found[Key(name, model)] = amount
        return found

    def capacity(
        self, keys: Collection[Key], reaching: Mapping[Key, int], apart: Mapping[str, Mapping[str, int]]
    ) -> Capacity:
        """`reaching` is the demand by reach. `apart` is the use that is in no demand, by resource and node."""
        nodes, found = Nodes(self._cluster), Capacity({}, {})
        layout = nodes.layout
        working, models = layout.each("takes pods", _takes_pods, np.bool_), layout.domains(self.label)
        ids = {model: number for number, model in enumerate(models.values)}
        for name in dict.fromkeys(key.resource for key in keys):
            demand = {
                reach: n for (resource, reach), n in reaching.items() if resource == name and type(reach) is Reach
            }
            pools = Pools(demand, self._rules, nodes, models)
            in_use = np.minimum(nodes.allocatable(name), nodes.used(name))
            offered, used = pools.total(np.where(working, nodes.allocatable(name), in_use)), pools.total(in_use)
            outside = pools.total(layout.column({node: min(n, LARGEST) for node, n in apart.get(name, {}).items()}))
            for key in (key for key in keys if key.resource == name):
                model = ids.get(key.model, -1) if key.model else None
                found.usable[key] = pools.usable(model, offered, used, outside)
                found.open_to_all[key] = pools.open_to_all(model, offered)
        return found

    def _demand(self, pod: Pod, in_a_gang: bool) -> Charges | None:
        shape, rules, nodes = pod.shape, self._rules[pod.scheduler], Nodes(self._cluster)
        try:
            with work.allowance(CHECK_TICKS):
                if shape.volumes or shape.affinity or shape.resource_claims or any(each.hard for each in shape.spread):
                    able = rules.feasible(pod, nodes, Cure.EVICTION | Cure.PLACEMENT if in_a_gang else Cure.EVICTION)
                else:
                    able = ~rules.statically_refused(pod, nodes)
        except work.Overrun:
            able = nodes.everywhere()
        except PluginError:
            return None
        work.count(10 + len(shape.requests) * nodes.pass_ticks)
        for name, amount in shape.requests.items():
            if rules.checks(name):
                able = able & (nodes.allocatable(name) >= amount)
        domains = nodes.layout.domains(self.label)
        models = [domains.values[each] for each in domains.total(able).nonzero()[0].tolist()]
        return self.charges(shape.requests, (len(models) == 1 and models[0]) or "", Reach.of(pod)) if models else None


def _takes_pods(node: Node) -> bool:
    return not (node.unschedulable or any(taint.key in _OUT_OF_ORDER for taint in node.taints))


_OUT_OF_ORDER = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")
