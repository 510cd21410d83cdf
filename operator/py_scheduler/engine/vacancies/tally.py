"""Brings a home's vacancies up to date with its tree and its owners."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import islice

from py_scheduler.engine import work
from py_scheduler.engine.derived.wanted import Lookup
from py_scheduler.engine.groups.forest import Forest
from py_scheduler.engine.groups.tree import Subtree, Tree
from py_scheduler.engine.vacancies import coming
from py_scheduler.engine.vacancies.home import Home
from py_scheduler.engine.vacancies.owners import Workload, owner_of, owner_ref, still_wants
from py_scheduler.engine.vacancies.stages import Part
from py_scheduler.engine.vacancies.vacancy import MOST_VACANCIES, Vacancy, filled_by
from py_scheduler.model.jobs import Job
from py_scheduler.model.meta import Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import Pod, State

LEAF_TICKS, VACANCY_TICKS = 5, 4


class Tally:
    """For one recount of one home, whose tree exists and is valid."""

    def __init__(self, home: Home, tree: Tree, forest: Forest, pods: Mapping[str, Pod], lookup: Lookup) -> None:
        self._home = home
        self._tree = tree
        self._forest = forest
        self._pods = pods
        self._lookup = lookup
        self._whole = tree.subtrees[home.group]
        self._open_places: Counter[str] = Counter()  # by the owner's UID: how many more pods it would create
        self._owners: dict[Hashable, Workload | None] = {}

    def recount(self, arrivals: Mapping[Ref, Sequence[Pod]], hold_seconds: float) -> dict[Ref, list[Vacancy]]:
        home, running = self._home, self._whole.bound_pods > 0
        member = next(self._whole.bound(), None) or next((vacancy.pod for vacancy in home.lost()), None)
        names = self._forest.scheduler_names
        ours = member is not None and member.scheduler in names
        parts = coming.parts_of(home, self._whole, member, self._lookup, names) if member and ours else {}
        found, room = {}, MOST_VACANCIES
        for ref in parts | home.vacancies:
            leaf, part, before = self._tree.subtrees.get(ref), parts.get(ref), home.vacancies.get(ref, [])
            work.count(LEAF_TICKS + VACANCY_TICKS * len(before))
            guessed = leaf is not None and bool(leaf.group.min_resources)
            lacks = max(0, leaf.minimum - leaf.counted) if leaf else 0
            more = coming.missing(part, self._tree) if part else 0
            lost = _fewer([each for each in before if each.lost], lacks if guessed else max(lacks, more), arrivals, ref)
            lost = list(filter(self._wanted, lost)) if leaf else []
            if home.evicted and leaf and leaf.gang and leaf.gang.satisfied:
                # We took a child that the gang can do without, which must not count as evicting the gang.
                lost = [each for each in lost if each.until > -math.inf]
            later = [each for each in before if not each.lost] if running else []
            later = _fewer(later, max(0, more - len(lost)), arrivals, ref)
            if part and running and not lost:
                later += _further(part, later, more, home.started + hold_seconds if guessed else math.inf)
            if vacancies := (lost + later)[:room]:
                found[ref], room = vacancies, room - len(vacancies)
        return found

    def _wanted(self, vacancy: Vacancy) -> bool:
        """An owner of another kind may or may not replace a pod. It is given the chance while any member is left."""
        pod = vacancy.pod
        if (owner := self._owner_of(pod)) is None:
            return owner_ref(pod) is None and self._whole.bound_pods > 0
        if not still_wants(owner, pod):
            return False
        if not isinstance(owner, Job | Controller):
            return True
        if owner.uid not in self._open_places:
            self._open_places[owner.uid] = owner.size - self._placed_or_elsewhere(owner)
        self._open_places[owner.uid] -= 1
        return self._open_places[owner.uid] >= 0

    def _owner_of(self, pod: Pod) -> Workload | None:
        key = pod.owner, id(pod.labels)  # equal for the pods of one template
        if key not in self._owners:
            self._owners[key] = owner_of(pod, self._lookup)
        return self._owners[key]

    def _placed_or_elsewhere(self, owner: Workload) -> int:
        """The owner's pods that fill no vacancy here: the bound ones, and those that wait outside the home."""
        uids = self._forest.rollouts.pods(owner.ref)
        work.count(len(uids) or self._whole.bound_pods)
        if not uids:
            return sum(pod.owner is not None and pod.owner.uid == owner.uid for pod in self._whole.bound())
        pods = map(self._pods.__getitem__, uids)
        return sum(pod.state is State.BOUND or (pod.state is State.PENDING and not self._is_here(pod)) for pod in pods)

    def _is_here(self, pod: Pod) -> bool:
        leaf: Subtree | None = self._tree.subtrees.get(self._forest.leaf_of.get(pod.uid) or pod.ref)
        if leaf is None:
            return pod.uid in self._forest.unresolved
        return leaf is self._whole or self._whole in leaf.ancestors


def _fewer(vacancies: list[Vacancy], most: int, arrivals: Mapping[Ref, Sequence[Pod]], leaf: Ref) -> list[Vacancy]:
    """The first to go are those that pods have just filled, then those with no room, and then the oldest."""
    if len(vacancies) <= most:
        return vacancies
    pods = [(pod, pod.node or "") for pod in arrivals.get(leaf, ())]
    filled, nodes = filled_by(vacancies, pods), {node for _, node in pods}
    ranked = sorted(vacancies, key=lambda each: (each not in filled, each.node not in nodes, each.node is not None))
    gone = set(ranked[: len(vacancies) - most])
    return [vacancy for vacancy in vacancies if vacancy not in gone]


def _further(part: Part, have: list[Vacancy], count: int, until: float) -> list[Vacancy]:
    """Those that make up the count. Those at hand take the part's present model."""
    pods = {pod.uid: pod for pod in part.pods} if count else {}
    for vacancy in have:
        vacancy.pod, vacancy.position, vacancy.until = pods.pop(vacancy.pod.uid, vacancy.pod), part.position, until
    unused = islice(pods.values(), count - len(have))
    return [Vacancy(pod, part.position, until=until, guessed=until < math.inf) for pod in unused]
