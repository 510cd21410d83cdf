"""What would let a root fit. Each suggestion is one change, and is made only after a plan with it has succeeded."""

import dataclasses
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
from msgspec.structs import replace

from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.displacement import displace
from py_scheduler.engine.room.finishers import Finishers
from py_scheduler.engine.room.occupancy import permanent
from py_scheduler.engine.room.vacant_room import with_later_members
from py_scheduler.engine.roots import Root
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Problem, StepBudget
from py_scheduler.engine.search.shortfall import Shortfall
from py_scheduler.engine.search.solver import DEFAULT_STEPS, NoFit, solve
from py_scheduler.engine.vacancies.home import whole_of
from py_scheduler.engine.vacancies.incidents import listed
from py_scheduler.engine.vacancies.vacancy import Vacancy
from py_scheduler.engine.verdicts.facts import Recovery, RecoveryIsOff
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.engine.world import World
from py_scheduler.model import keys, quantity
from py_scheduler.model.devices.shelves import copy_for
from py_scheduler.model.meta import Ref
from py_scheduler.model.nodes import Node, Taint
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.selectors import Selector
from py_scheduler.model.shapes import Shape, Toleration
from py_scheduler.model.text import counted
from py_scheduler.whatif.minimums import minimum_advice

MOST_NEW_NODES = 1024
CANDIDATES = 3  # of each sort
CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
NODE_TROUBLE = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
)

Edit = Callable[[Goal], None]


def wanted_goal(root: Root, later: Sequence[Vacancy] = ()) -> Goal:
    """The root's minimum with its later members; or, once it has that, the first group with pods left over."""
    goal = root.goal()
    if later and goal.missing and goal.reachable:
        return with_later_members(goal, later, root)
    path: list[Goal] = []
    while not goal.missing and not goal.leaf:
        path.append(goal)
        goal = next(child for child in goal.children if any(child.all_pods()))
    if not goal.missing:
        goal.need = goal.have + len(goal.pods)
    return goal.under(path)


class Suggestions:
    def __init__(self, world: World, root: Root, later: Sequence[Vacancy], rules: Rules, now: float) -> None:
        self._world = world
        self._cluster = world.cluster
        self._root = root
        self._later = later
        self._rules = Rules(rules.profile, rules.filters, ())  # only whether it fits matters, and scores take the time
        self._now = now

    def suggest(self, short: Shortfall, verdict: Verdict) -> list[str]:
        found = [*self._lower_minimum(short)]
        if stuck := next((level for level in short.walk() if level.refused), None):
            assert stuck.refused is not None
            pod = stuck.refused.pod
            found = [*self._more_nodes(pod, short), *found, *self._tolerate(pod), *self._drop_rules(pod)]
            found += self._request_less(stuck.ref, pod)
        if not short.absent:
            found += [*self._drop_topology(), *self._wait()]
        return [*self._restart(verdict), *found]

    def _restart(self, verdict: Verdict) -> Iterator[str]:
        """For a gang that has lost members, and would fit somewhere if it began again."""
        root, off = self._root, verdict.note(RecoveryIsOff)
        whole = whole_of(root.subtree) if root.subtree else None
        if whole is None or root.tree is None or not any(isinstance(note, Recovery) for note in verdict.notes):
            return
        goal = root.tree.goal(whole, None, ())
        for part in goal.walk():
            members = list(root.tree.subtrees[part.ref].members.bound.values())
            part.pods += [replace(pod, node=None, state=State.PENDING) for pod in members]
            part.have, part.near = part.have - len(members), set()
            part.pinned = part.pinned if part.context else None
            if not (part.leaf or part.context or root.tree.subtrees[part.ref].group.gang):
                part.need = len(part.children)  # its stages
        with self._cluster.trial():
            for pod in whole.bound():
                self._cluster.lift(pod.uid)
            problem = Problem(goal, self._rules, Nodes(self._cluster))
            found = solve(problem, StepBudget(DEFAULT_STEPS)) if goal.reachable and goal.missing else NoFit.PROVED
        if not isinstance(found, NoFit):
            keys_used = [part.topology for part in goal.walk() if part.topology]
            places = sorted(
                {self._cluster.nodes[each.node].labels.get(key, "") for each in found for key in keys_used[:1]}
            )
            how = f"; annotate {off.owner} with {keys.RECOVER_AFTER}=SECONDS" if off else ""
            yield f"fits if it is restarted whole{', in ' + listed(places) if places else ''}{how}"

    def _fits(self, edit: Edit | None = None) -> bool:
        goal = wanted_goal(self._root, self._later)
        if edit:
            edit(goal)
        if not goal.reachable:
            return False
        with self._cluster.trial():
            problem = Problem(goal, self._rules, Nodes(self._cluster))
            return not goal.missing or not isinstance(solve(problem, StepBudget(DEFAULT_STEPS), 0), NoFit)

    def _more_nodes(self, pod: Pod, short: Shortfall) -> Iterator[str]:
        most = min(MOST_NEW_NODES, len(self._root.pods) + len(self._later))
        for model in self._models(pod, short):

            def enough(count: int, model: Node = model) -> bool:
                with self._copies(model, count):
                    return self._fits()

            if count := _least(enough, most):
                keys_used = dict.fromkeys(level.topology for level in short.walk() if level.topology)
                places = [model.labels[key] for key in keys_used if key in model.labels and key != keys.HOSTNAME]
                where = f", in {places[-1]}" if places else ""
                yield f"fits with {counted(count, 'more node')} like {model.name}{where}"
                return

    def _models(self, pod: Pod, short: Shortfall) -> list[Node]:
        """Nodes of different sizes that would take the pod if they were empty, those in the nearest domain first."""
        nodes = Nodes(self._cluster)
        able = self._rules.feasible(pod, nodes, Cure.EVICTION)
        for resource, amount in pod.shape.requests.items():
            if self._rules.checks(resource):
                able &= nodes.allocatable(resource) >= amount
        nearness = np.zeros(len(nodes))
        for level in short.walk():
            if level.topology and level.domain is not None:
                nearness += nodes.has_label(level.topology, level.domain)
        sizes: dict[object, Node] = {}
        for position in sorted(able.nonzero()[0].tolist(), key=lambda position: -nearness[position]):
            node = nodes.layout.nodes[position]
            sizes.setdefault(tuple(sorted(node.allocatable.items())), node)
        return list(sizes.values())[:CANDIDATES]

    @contextmanager
    def _copies(self, model: Node, count: int) -> Iterator[None]:
        """New nodes, each with the DaemonSet pods of the model."""
        cluster = self._cluster
        daemons = [each.pod for each in cluster.on_node(model.name).values() if permanent(each.pod)]
        names = [f"{model.name}+{index}" for index in range(count)]
        for name in names:
            devices = model.devices and copy_for(model.devices, name)
            labels = model.labels | {keys.HOSTNAME: name}
            cluster.put_node(replace(model, uid=name, name=name, labels=labels, devices=devices))
        try:
            with cluster.trial():
                for name in names:
                    for daemon in daemons:
                        cluster.place(Placement(replace(daemon, uid=f"{daemon.uid}+{name}", node=name), name))
                yield
        finally:
            for name in names:
                cluster.remove_node(name)

    def _lower_minimum(self, short: Shortfall) -> Iterator[str]:
        for level in short.walk():
            group = self._world.forest.group(level.ref)
            if group is None or not group.gang or level.need != group.minimum or not 0 < level.fits < level.need:
                continue

            def fits(less: int, level: Shortfall = level) -> bool:
                return self._fits(partial(_set_need, level.ref, level.fits + 1 - less))

            if less := _least(fits, level.fits):
                yield from minimum_advice(group, level.fits + 1 - less, self._world)

    def _tolerate(self, pod: Pod) -> Iterator[str]:
        nodes = self._cluster.layout.nodes
        taints = Counter(taint for node in nodes for taint in node.taints if _may_be_tolerated(taint))
        barring = [taint for taint, _ in taints.most_common() if not pod.shape.tolerates(taint)]
        for taint in barring[:CANDIDATES]:
            if self._fits(_reshape(partial(_tolerating, taint))):
                yield f"fits if it tolerates {taint.key}{'=' + taint.value if taint.value else ''}"
        cordoned = [node.name for node in nodes if node.unschedulable]
        if cordoned and self._fits(_reshape(partial(_tolerating, CORDON))):
            which = f"{cordoned[0]} is" if len(cordoned) == 1 else f"the {len(cordoned)} cordoned nodes are"
            yield f"fits if {which} uncordoned"

    def _drop_rules(self, pod: Pod) -> Iterator[str]:
        shape, edit = pod.shape, dataclasses.replace
        changes: dict[str, Callable[[Shape], Shape]] = {
            f"nodeSelector {rule.key}={rule.values[0]}": partial(_unselecting, rule.key)
            for rule in shape.node_selector.requirements[:CANDIDATES]
        }
        if shape.node_affinity.required:
            changes["required node affinity"] = lambda s: edit(s, node_affinity=replace(s.node_affinity, required=None))
        if shape.affinity:
            changes["required pod affinity"] = lambda s: edit(s, affinity=())
        if shape.anti_affinity:
            changes["required pod anti-affinity"] = lambda s: edit(s, anti_affinity=())
        if any(spread.hard for spread in shape.spread):
            changes["topologySpreadConstraints"] = lambda s: edit(s, spread=())
        if shape.ports:
            changes["host ports"] = lambda s: edit(s, ports=())
        return (f"fits without its {rule}" for rule, change in changes.items() if self._fits(_reshape(change)))

    def _request_less(self, leaf: Ref, pod: Pod) -> Iterator[str]:
        for resource, amount in pod.shape.requests.items():
            unit = _step(resource, amount)
            steps = (amount - 1) // unit

            def fits(less: int, resource: str = resource, unit: int = unit, steps: int = steps) -> bool:
                return self._fits(_reshape(partial(_capped, resource, (steps + 1 - less) * unit), leaf))

            if steps and (less := _least(fits, steps)):
                who = "it" if leaf.kind == "Pod" else f"each pod of {leaf.name}"
                yield f"fits if {who} requests {quantity.spell(resource, (steps + 1 - less) * unit)} {resource}"

    def _drop_topology(self) -> Iterator[str]:
        required = [(part.ref, part.topology) for part in wanted_goal(self._root, self._later).walk() if part.topology]
        for key in list(dict.fromkeys(key for _, key in required))[:CANDIDATES]:
            refs = [ref for ref, own in required if own == key]

            def loosen(goal: Goal, key: str = key) -> None:
                for part in goal.walk():
                    if part.topology == key:
                        part.topology = part.pinned = None

            if self._fits(loosen):
                who = f"{refs[0].name} doesn't" if len(refs) == 1 else f"its {len(refs)} groups don't"
                top = self._root.tree.top.group if self._root.tree else None
                if top and top.derived and top.owner and top.owner.kind != "Workload":
                    if self._root.tree and self._root.tree.top.bound_pods:
                        continue  # the topology of a derived group doesn't change under bound pods
                    who = f"{top.owner.kind} {top.owner.name} doesn't"
                yield f"fits if {who} require one {key}"

    def _wait(self) -> Iterator[str]:
        finishers = Finishers(self._root, self._world, self._world.cluster, self._now)
        found = displace(
            wanted_goal(self._root, self._later),
            self._rules,
            Nodes(self._cluster),
            finishers,
            StepBudget(DEFAULT_STEPS),
        )
        if found and (pods := sorted(each.pod.ref.path for unit in found.units for each in unit.placements)):
            more = f" and {len(pods) - 2} more" if len(pods) > 2 else ""
            yield f"fits after the end of {', '.join(pods[:2])}{more}"


def _least(works: Callable[[int], bool], most: int) -> int | None:
    """The least number from 1 to `most` that works, taking it that larger ones do too. The answer was tried."""
    works = cache(works)
    if works(1):
        return 1
    return 2 + bisect_left(range(2, most), True, key=works) if most > 1 and works(most) else None


def _step(resource: str, amount: int) -> int:
    """A round unit that divides a request into at most 64 steps."""
    bytewise = quantity.spell(resource, 2**20) == "1Mi"
    unit = (100 if amount <= 2000 else 1000) if resource == "cpu" else 2**20 if bytewise else 1
    while amount > 64 * unit:
        unit *= 2
    return unit


def _set_need(ref: Ref, need: int, goal: Goal) -> None:
    for part in goal.walk():
        if part.ref == ref:
            part.need = need


def _reshape(change: Callable[[Shape], Shape], only: Ref | None = None) -> Edit:
    changed = cache(change)

    def edit(goal: Goal) -> None:
        for part in goal.walk():
            if only in (None, part.ref):
                part.pods = [replace(pod, shape=changed(pod.shape)) for pod in part.pods]

    return edit


def _may_be_tolerated(taint: Taint) -> bool:
    """False for one that bars nothing, and for one which says that the node is dead, sick or on its way out."""
    return taint.effect != "PreferNoSchedule" and not taint.key.startswith(NODE_TROUBLE)


def _tolerating(taint: Taint, shape: Shape) -> Shape:
    return dataclasses.replace(shape, tolerations=(*shape.tolerations, Toleration(taint.key, value=taint.value)))


def _unselecting(key: str, shape: Shape) -> Shape:
    kept = tuple(rule for rule in shape.node_selector.requirements if rule.key != key)
    return dataclasses.replace(shape, node_selector=Selector(kept))


def _capped(resource: str, most: int, shape: Shape) -> Shape:
    requests = {name: min(amount, most) if name == resource else amount for name, amount in shape.requests.items()}
    return dataclasses.replace(shape, requests=requests)
