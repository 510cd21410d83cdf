"""Compares one derived tree with what its pods ask for. Groups that a user wrote are never listed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, islice

from py_scheduler.engine import work
from py_scheduler.engine.derived.recovery import recovery_notes
from py_scheduler.engine.derived.wanted import Blueprint, Note, Source, Wanted
from py_scheduler.engine.derived.workloads import unnamed
from py_scheduler.engine.groups.forest import Forest
from py_scheduler.engine.groups.successes import read_stored
from py_scheduler.model.groups import Group
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import BARE_RUN

MOST_UNNAMED = 64  # groups of one instance that are created before any pod names them
GROUP_TICKS = 8  # for one pass over a group


@dataclass
class Review:
    source: Source | None = None
    notes: list[Note] = field(default_factory=list)
    missing: list[Wanted] = field(default_factory=list)  # root first
    resized: list[tuple[Group, Wanted]] = field(default_factory=list)
    outdated: list[Group] = field(default_factory=list)  # to be deleted now, and missing afterwards
    deferred: list[Group] = field(default_factory=list)  # outdated once their pods have ended
    unused: list[Group] = field(default_factory=list)


def wanted_groups(blueprints: Iterable[Blueprint]) -> tuple[list[Wanted], list[Note]]:
    """The groups that pods ask for, root first, and what their source should be told. See `Wanted.manifest`."""
    groups: dict[Ref, Wanted] = {}
    notes: set[Note] = set()
    for blueprint in work.each(blueprints, GROUP_TICKS):
        groups |= {group.ref: group for leaf in (*blueprint.beside, blueprint.leaf) for group in leaf.lineage}
        notes.update(blueprint.notes)
    every = [*groups.values(), *islice(unnamed(groups.values()), MOST_UNNAMED)]
    return work.ordered(every, lambda group: (len(group.lineage), group.ref), 3), sorted(notes)


def review(forest: Forest, root: Ref) -> Review:
    """It may be paused while the forest changes. Its result is then no more outdated than after any other wait."""
    derived = forest.derived
    asked = sorted(derived.asked.get(root, ()))
    # A finished Job's leaf keeps its parent satisfied, so it is needed again whenever its tree has pods.
    finished = sorted(derived.finished.get(root, {}).items()) if asked else []
    blueprints = [*(each for _, each in finished), *(derived.blueprints[leaf] for leaf in asked)]
    existing = [group for ref in sorted(derived.existing.get(root, ())) if (group := forest.group(ref))]
    work.count(len(blueprints) + len(existing))
    wanted, notes = wanted_groups(blueprints)
    found = Review(wanted[0].source if wanted else None, notes)
    if found.source and asked and (members := forest.members.get(asked[0])) is not None:
        member = next(chain(members.pending.values(), members.bound.values()), None)
        found.notes += recovery_notes(found.source, forest.source(found.source.ref), member)
    leaves = (group for group in work.each(existing, GROUP_TICKS) if _runs(forest, group))
    running = {above.ref for leaf in leaves for above in forest.lineage(leaf.ref)}
    for want in work.each(wanted, GROUP_TICKS):
        group = forest.group(want.ref)
        if group is None:
            found.missing.append(want)
        elif want.outdates(group, running=group.ref in running):
            found.outdated.append(group)
        elif group.derived:
            if want.resizes(group):
                found.resized.append((group, want))
            if want.outdates(group, running=False):
                found.deferred.append(group)
    used = {want.ref for want in wanted}
    existing = [group for group in existing if group.ref not in used]
    for group in work.each(existing, GROUP_TICKS):
        if forest.group(group.ref) is not group:  # it has changed meanwhile, and is judged the next time
            used.update(above.ref for above in (group, *forest.lineage(group.ref)))
        elif group.ref not in used and _still_counts(forest, group, tree_has_pods=bool(asked)):
            used.update(above.ref for above in forest.lineage(group.ref))
    found.unused = [group for group in existing if group.ref not in used]
    return found


def _runs(forest: Forest, group: Group) -> bool:
    return group.ref in forest.members and bool(forest.members[group.ref].bound)


def _still_counts(forest: Forest, group: Group, *, tree_has_pods: bool) -> bool:
    """A finished leaf keeps its parent satisfied. And users may point pods and groups of their own at ours."""
    if group.leaf:
        members = forest.members[group.ref]
        if members or group.ref in forest.derived.vacant:
            return True
        if tree_has_pods and (members.successes.total if members.successes else group.status.succeeded):
            return True
        return _may_be_resumed(forest, group)
    children = map(forest.group, forest.children.get(group.ref, ()))
    return any(child is not None and child.derived is None for child in children)


def _may_be_resumed(forest: Forest, leaf: Group) -> bool:
    """Whether the leaf's status is the only record of successes whose owner may be suspended, and not done."""
    *_, top = forest.lineage(leaf.ref)
    if top.owner is None or top.status.phase == "Finished" or forest.jobs.of(leaf):
        return False
    return any(count for run, count in read_stored(leaf.status.run).items() if run != BARE_RUN)
