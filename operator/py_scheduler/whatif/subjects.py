"""What a name on the command line stands for, and the usual slips that keep its pods from being planned."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple, cast

from py_scheduler.engine.derived.foreign import named_group
from py_scheduler.engine.room.group_stakes import subtree_of
from py_scheduler.engine.vacancies.report import on_silent_nodes
from py_scheduler.engine.world import World
from py_scheduler.model import jobsets, keys, leaderworkersets
from py_scheduler.model.errors import BadInput, Failure
from py_scheduler.model.groups import Group
from py_scheduler.model.jobs import Job
from py_scheduler.model.jobsets import JobSet
from py_scheduler.model.kinds import KINDS
from py_scheduler.model.meta import Object, Owner, Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET, Pod, State
from py_scheduler.model.text import counted
from py_scheduler.whatif.trees import groups, silent_nodes

MOST_LEAVES_NAMED = 3

_GROUPS = ("CompositePodGroup", "PodGroup")
_OWNERS = (jobsets.KIND, leaderworkersets.KIND, "Job", "StatefulSet", "Deployment", "Workload")
_ALL = (*_GROUPS, *_OWNERS, "Pod")
_SHORT = {
    "po": "Pod",
    "pg": "PodGroup",
    "pypg": "PodGroup",
    "sts": "StatefulSet",
    "deploy": "Deployment",
    "pywl": "Workload",
}
_SHORT |= {"cpg": "CompositePodGroup", "pycpg": "CompositePodGroup", "lws": leaderworkersets.KIND}
_WORDS: dict[str, tuple[str, ...]] = {kind.lower(): (kind,) for kind in _ALL}
_WORDS |= {word: (kind,) for word, kind in _SHORT.items()}
_WORDS |= {"group": _GROUPS}


class Subject(NamedTuple):
    ref: Ref
    pods: list[Pod]
    leaves: list[Ref]  # those of its pods, or those below it


def kinds_and_name(text: str) -> tuple[tuple[str, ...], str]:
    """Reads KIND/NAME as kubectl spells it, or a bare NAME."""
    word, _, name = text.rpartition("/")
    word = word.lower().partition(".")[0]
    kinds = _WORDS.get(word) or _WORDS.get(word.removesuffix("s")) if word else _ALL
    if not kinds or not name:
        raise BadInput(f"can't explain {text!r}; give pod/NAME, or one of: {', '.join(map(str.lower, _ALL[:-1]))}")
    return kinds, name


def find(world: World, text: str, namespace: str) -> Subject:
    kinds, name = kinds_and_name(text)
    known = [found.ref for kind in kinds for found in _objects(world, kind)]
    ref = next((ref for ref in known if (ref.namespace, ref.name) == (namespace, name)), None)
    if ref is None:
        elsewhere = sorted(ref.namespace for ref in known if ref.name == name)
        hint = f"; try -n {elsewhere[0]}" if elsewhere else ""
        if not hint and (meant := _nearest(name, (ref.name for ref in known if ref.namespace == namespace))):
            hint = f"; did you mean {meant}?"
        raise Failure(f"{text} is not in namespace {namespace}{hint}")
    if tree := world.trees.of(ref):
        leaves = [part.group.ref for part in tree.subtrees[ref].walk() if part.group.leaf]
        members = (world.forest.members[leaf].by_state.values() for leaf in leaves)
        pods = [pod for states in members for state in states for pod in state.values()]
    else:
        pods = [pod for pod in world.pods.values() if pod.namespace == namespace and _belongs(pod, ref, world)]
        leaves = sorted({leaf for pod in pods if (leaf := world.forest.leaf_of.get(pod.uid))})
    return Subject(ref, sorted(pods, key=lambda pod: pod.name), leaves)


def failure(world: World, subject: Subject) -> str | None:
    """Why a Job or JobSet has failed, if it has."""
    found = world.cluster.objects.find(subject.ref)
    return found.failure if isinstance(found, Job | JobSet) else None


def held_nodes(world: World, subject: Subject) -> list[str]:
    """Where the operator holds room for the subject's missing members."""
    own = [group for group in groups(world) if group.status.vacancies and _is_of(group, subject, world)]
    return sorted({node for group in own for each in group.status.vacancies or () for node in each.nodes})


def _is_of(group: Group, subject: Subject, world: World) -> bool:
    if group.derived and group.owner and group.owner.ref(group.ref.namespace) == subject.ref:
        return True
    return any(above.ref == group.ref for leaf in subject.leaves for above in world.forest.lineage(leaf))


def slips(world: World, subject: Subject) -> Iterator[str]:
    ours = world.forest.scheduler_names
    unbound = [pod for pod in subject.pods if pod.state in (State.PENDING, State.WITHHELD)]

    def some(count: int) -> str:
        return (
            "The pod has" if subject.ref.kind == "Pod" else f"{counted(count, 'pod')} {'have' if count > 1 else 'has'}"
        )

    for name, count in sorted(Counter(pod.scheduler for pod in unbound if pod.scheduler not in ours).items()):
        yield (
            f"{some(count)} schedulerName {name}, not {min(ours)}. Recreate it with that name; or, if the operator "
            f"serves {name} too, pass --scheduler-name {name} here."
        )
    for gate, count in sorted(Counter(gate for pod in unbound for gate in pod.gates).items()):
        yield f"{some(count)} the scheduling gate {gate}, and can't be placed until it is removed."
    if count := sum(pod.deleted is not None for pod in unbound):
        yield f"{some(count)} been deleted, and will not be placed."
    if not subject.pods:
        if subject.ref.kind in ("Job", jobsets.KIND):
            yield "It has no pods. Check that it isn't suspended or finished, and read its events."
        else:
            yield "It has no pods. Check that they were created, and that they name it."
    yield from _unreachable(world, subject)
    yield from _misspellings(world, subject, unbound)


def _unreachable(world: World, subject: Subject) -> Iterator[str]:
    silent = silent_nodes(world)
    leaves = filter(None, (subtree_of(ref, world) for ref in subject.leaves)) if silent else ()
    return islice(filter(None, (on_silent_nodes(leaf, silent).strip() for leaf in leaves)), MOST_LEAVES_NAMED)


def _misspellings(world: World, subject: Subject, unbound: list[Pod]) -> Iterator[str]:
    forest, namespace = world.forest, subject.ref.namespace
    near = [group for group in groups(world) if group.ref.namespace == namespace]
    leaves = [group.ref.name for group in near if group.leaf]
    for ref, members in sorted(forest.members.items()):
        if ref.namespace != namespace or forest.group(ref) or not members.pending:
            continue
        meant = _nearest(ref.name, leaves)
        if meant and ref in subject.leaves:
            yield f"There is no {ref.kind} {ref.name}; did you mean {meant}?"
        elif meant and ref._replace(name=meant) in subject.leaves:
            pods = counted(len(members.pending), "pod")
            yield f"{ref.name}, which doesn't exist, is named by {pods}; did you mean {meant}?"
    parents = {group.parent for leaf in subject.leaves for group in forest.lineage(leaf) if group.parent}
    for parent in sorted(ref for ref in parents if not forest.group(ref)):
        if meant := _nearest(parent.name, (group.ref.name for group in near if not group.leaf)):
            yield f"There is no CompositePodGroup {parent.name}; did you mean {meant}?"
    workloads = [found.ref.name for found in _objects(world, "Workload") if found.ref.namespace == namespace]
    for name in sorted({name for pod in unbound if (name := _workload(pod))}.difference(workloads)):
        if meant := _nearest(name, workloads):
            yield f"There is no Workload {name}; did you mean {meant}?"


def _objects(world: World, kind: str) -> Iterable[Object]:
    if kind == "Pod":
        return world.pods.values()
    names = [each.name for each in KINDS.values() if each.kind == kind]
    return [cast(Object, found) for name in names for found in world.cluster.objects.all(name, object)]


def _workload(pod: Pod) -> str | None:
    return pod.value(keys.WORKLOAD) or (pod.workload_ref.name if pod.workload_ref else None)


def _belongs(pod: Pod, ref: Ref, world: World) -> bool:
    match ref.kind.partition(".")[0]:
        case "PodGroup":
            return named_group(pod) == ref
        case "Deployment":
            return pod.rolled_by == ref or (pod.owner is not None and _deployment_of(pod.owner, ref, world))
        case "Pod":
            return pod.name == ref.name
        case "Workload":
            return _workload(pod) == ref.name
        case jobsets.KIND:
            return pod.labels.get(JOBSET + "jobset-name") == ref.name
        case leaderworkersets.KIND:
            return pod.labels.get(LEADERWORKERSET + "name") == ref.name
    return pod.owner is not None and (pod.owner.kind, pod.owner.name) == (ref.kind, ref.name)


def _deployment_of(owner: Owner, deployment: Ref, world: World) -> bool:
    found = world.cluster.objects.find(owner.ref(deployment.namespace))
    return isinstance(found, Controller) and found.deployment is not None and found.deployment.name == deployment.name


def _nearest(name: str, known: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name, set(known) - {name}, n=1, cutoff=0.7)), None)
