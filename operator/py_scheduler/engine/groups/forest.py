"""Which pods are in which leaves, and which groups under which parents. Any of them may arrive in any order."""

from collections.abc import Iterator
from typing import NamedTuple

from py_scheduler.engine.derived.index import DerivedIndex
from py_scheduler.engine.derived.wanted import Blueprint, being_created
from py_scheduler.engine.groups.job_index import JobIndex
from py_scheduler.engine.groups.lookers import Lookers
from py_scheduler.engine.groups.members import Members
from py_scheduler.engine.groups.membership import Found, Lookup, Unresolved, resolve
from py_scheduler.engine.groups.orphans import Orphans
from py_scheduler.engine.groups.rollout_index import RolloutIndex
from py_scheduler.engine.groups.unlisted import in_doubt
from py_scheduler.engine.nodes.store import Store
from py_scheduler.model.groups import MOST_LEVELS, Group
from py_scheduler.model.kinds import KINDS
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import PENDING, TERMINATING, Pod, State

# Parents are followed only this far, so nothing costs more, or recurses further, because a chain of groups is long.
# A group that lies deeper is in no tree with the others: it makes an invalid tree by itself.
FOLLOWED_LEVELS = 2 * MOST_LEVELS

_ENDED = (TERMINATING, State.SUCCEEDED, State.FAILED)


class _Position(NamedTuple):
    """What follows from a group's ancestors."""

    top: Ref
    root: Ref | None
    too_deep: bool


class Forest:
    def __init__(self, objects: Store, scheduler_names: frozenset[str]) -> None:
        self._objects = objects
        self.scheduler_names = scheduler_names
        self.members: dict[Ref, Members] = {}  # also of leaves that don't exist
        self.children: dict[Ref, set[Ref]] = {}  # also of composites that don't exist
        self.leaf_of: dict[str, Ref] = {}  # by the pod's UID
        self.unresolved: dict[str, Unresolved] = {}
        self.former_members: dict[Ref, dict[str, Pod]] = {}  # by leaf and UID: those whose owner is being deleted
        self.unlisted: set[str] = set()  # optional kinds whose objects we don't know; see `unlisted.py`
        self.derived = DerivedIndex()
        self.jobs = JobIndex(objects, self.derived, scheduler_names)
        self.rollouts = RolloutIndex()
        self.orphans = Orphans()
        self._lookers: Lookers[str] = Lookers(objects)
        self._positions: dict[Ref, _Position] = {}  # of groups that exist; kept until any group changes

    def group(self, ref: Ref) -> Group | None:
        return self._objects.get(ref, Group)

    def source(self, ref: Ref) -> Object | None:
        """The Workload or owner that groups are derived from."""
        return self._objects.find(ref)

    def join(self, pod: Pod) -> Ref | None:
        """Files a pod under its leaf, if it has one."""
        lookup = self._lookers.lookup_for(pod.uid)
        found = self.orphans.check(pod, resolve(pod, lookup, self.scheduler_names, self.unlisted))
        if owner := pod.rolled_by:
            self.rollouts.add(pod, owner, _home(found, owner, lookup), counts=not isinstance(found, Unresolved))
        if isinstance(found, Unresolved):
            self.unresolved[pod.uid] = found
            if found.former_leaf:
                self.former_members.setdefault(found.former_leaf, {})[pod.uid] = pod
            return None
        if isinstance(found, Blueprint):
            found = self._ask(pod, found)
        if found is not None:
            self.leaf_of[pod.uid] = found
            if found not in self.members:
                self.members[found] = Members()
            self.members[found].add(pod)
        return found

    def leave(self, pod: Pod) -> Ref | None:
        self._lookers.forget(pod.uid)
        self.rollouts.remove(pod.uid)
        if (unresolved := self.unresolved.pop(pod.uid, None)) and (former := unresolved.former_leaf):
            del self.former_members[former][pod.uid]
            if not self.former_members[former]:
                del self.former_members[former]
        leaf = self.leaf_of.pop(pod.uid, None)
        if leaf is not None:
            self.members[leaf].remove(pod)
            self._prune(leaf)
        return leaf

    def is_settled(self, uid: str) -> bool:
        """Whether filing the pod again would change nothing. A pod in a derived leaf asks for that leaf anew."""
        return uid not in self.unresolved and self.leaf_of.get(uid) not in self.derived.blueprints

    def is_alone(self, uid: str) -> bool:
        """Whether the pod is known to be in no group."""
        return uid not in self.leaf_of and uid not in self.unresolved

    def bind_alone(self, pod: Pod) -> None:
        """Takes a pod that `is_alone` and has just been bound, which puts it in no group either."""
        if owner := pod.rolled_by:
            self.rollouts.remove(pod.uid)
            self.rollouts.add(pod, owner, None, counts=True)

    def refresh(self, pod: Pod) -> Ref | None:
        """Takes a newer record of a pod, which differs in nothing that membership reads. Returns its leaf."""
        if leaf := self.leaf_of.get(pod.uid):
            self.members[leaf].remove(pod)
            self.members[leaf].add(pod)
        return leaf

    def vacate(self, leaf: Ref) -> None:
        """Call it once a pod has left the leaf for good, or is no longer bound in it."""
        members = self.members.get(leaf)
        if not members:
            self.derived.withdraw(leaf)
        if not (members and members.bound) and (group := self.group(leaf)) and group.derived:
            self.derived.changed.add(group.derived.root)

    def lookers(self, ref: Ref) -> list[str]:
        """The UIDs of the pods whose membership depends on an object."""
        return sorted(self._lookers.of(ref))

    def lookers_of_kind(self, kind: str) -> list[str]:
        return sorted(self._lookers.of_kind(kind))

    def group_unknown(self, uid: str) -> bool:
        """Whether an API that keeps failing would tell which group a pod is in."""
        return uid in self.unresolved and self.unresolved[uid].unlisted

    def in_doubt(self, group: Group) -> bool:
        """Whether an API that keeps failing would tell which pods are in a group."""
        has_pods = group.derived is not None and group.derived.root in self.derived.asked
        return bool(self.unlisted) and in_doubt(group, self.unlisted, has_pods=has_pods)

    def a_looker(self, ref: Ref) -> str | None:
        return next(iter(self._lookers.of(ref)), None)

    def regroup(self, old: Group | None, new: Group | None) -> None:
        """Call it after the store has changed."""
        self._positions.clear()
        self.derived.regroup(old, new)
        if old is not None:
            if old.parent is not None:
                self.children[old.parent].remove(old.ref)
                if not self.children[old.parent]:
                    del self.children[old.parent]
            if old.ref in self.members and (new is None or new.uid != old.uid):
                self.members[old.ref].successes = None
                self._prune(old.ref)
        if new is not None:
            if new.parent is not None:
                self.children.setdefault(new.parent, set()).add(new.ref)
            if new.leaf and new.ref not in self.members:
                self.members[new.ref] = Members()

    def lineage(self, ref: Ref) -> Iterator[Group]:
        """The group and its ancestors, as far as they exist and are followed, and each only once."""
        seen: set[Ref] = set()
        group = self.group(ref)
        while group is not None and group.ref not in seen and len(seen) < FOLLOWED_LEVELS:
            yield group
            seen.add(group.ref)
            group = self.group(group.parent) if group.parent else None

    def below(self, ref: Ref) -> set[Ref]:
        """The groups whose place in a tree depends on this one, which need not exist."""
        found: set[Ref] = set()
        level = {ref}
        for _ in range(FOLLOWED_LEVELS):
            if not (level := {child for parent in level for child in self.children.get(parent, ())} - found):
                break
            found |= level
        return found

    def too_deep(self, ref: Ref) -> bool:
        return self._position(ref).too_deep

    def top(self, ref: Ref) -> Ref:
        """Names the tree that a group is in: its highest group, or the first by name on a cycle."""
        return self._position(ref).top

    def tops(self) -> list[Ref]:
        """Names every tree, and every leaf that pods name and that doesn't exist."""
        groups = (group.ref for kind in KINDS for group in self._objects.all(kind, Group))
        return sorted({self.top(ref) for ref in (*groups, *self.members)})

    def root(self, leaf: Ref) -> Ref | None:
        """What queues for the leaf's pods: the highest gang above them, or None if each pod queues alone.

        In a tree that is broken, the top stands for all. The pods of a derived leaf wait alone until it is created.
        """
        return self._position(leaf).root

    def _position(self, ref: Ref) -> _Position:
        if (position := self._positions.get(ref)) is None:
            if not (lineage := list(self.lineage(ref))):
                return _Position(ref, None if ref in self.derived.blueprints else ref, too_deep=False)
            position = self._positions[ref] = self._position_from(lineage)
        return position

    def _position_from(self, lineage: list[Group]) -> _Position:
        refs, parent = [group.ref for group in lineage], lineage[-1].parent
        if parent is None:
            return _Position(refs[-1], next((each.ref for each in reversed(lineage) if each.gang), None), False)
        if parent in refs:  # a cycle
            top, too_deep = min(refs[refs.index(parent) :]), False
        else:
            too_deep = self.group(parent) is not None
            top = refs[0] if too_deep else refs[-1]
        return _Position(top, top, too_deep)

    def _ask(self, pod: Pod, blueprint: Blueprint) -> Ref:
        """Only our own pods make us create groups, and one that has ended doesn't overrule those that live."""
        leaf = blueprint.leaf.ref
        if pod.scheduler in self.scheduler_names:
            members = self.members.get(leaf)
            overruled = pod.state in _ENDED and members is not None and (members.pending or members.bound)
            if not overruled or leaf not in self.derived.blueprints:
                self.derived.ask(blueprint)
            if pod.state is PENDING and self.group(leaf) is None:
                self.unresolved[pod.uid] = Unresolved(being_created(blueprint.leaf.source))
        return leaf

    def _prune(self, leaf: Ref) -> None:
        if not self.members[leaf] and self.group(leaf) is None:
            del self.members[leaf]


def _home(found: Found, owner: Ref, lookup: Lookup) -> Ref | None:
    """A pod's leaf, if it is derived from the pod's owner or named in that owner's template. See `RolloutIndex`."""
    if isinstance(found, Blueprint):
        return found.leaf.ref if found.leaf.source.ref == owner else None
    if isinstance(found, Ref) and isinstance(controller := lookup(owner), Controller):
        return found if controller.template.group == found.name else None
    return None
