"""The cluster as the API server last showed it, with our own writes that it has yet to show laid on top.

A pod whose bind is under way counts as bound, and one that we are evicting as terminating.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from py_scheduler.engine.devices.book import DeviceBook, Outdated
from py_scheduler.engine.devices.grants import once_placed
from py_scheduler.engine.devices.shaping import as_placed
from py_scheduler.engine.groups.forest import Forest
from py_scheduler.engine.groups.job_pods import JobPods
from py_scheduler.engine.groups.members import take
from py_scheduler.engine.groups.membership import owner_is_gone
from py_scheduler.engine.groups.trees import Trees
from py_scheduler.engine.news import News
from py_scheduler.engine.nodes.cluster import Cluster, Grant, Placement
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.run_times import RunTimes
from py_scheduler.engine.vacancies.home import Homes, Move
from py_scheduler.model import memos
from py_scheduler.model.devices.claims import Claim
from py_scheduler.model.foreign.keys import SCHEDULERS
from py_scheduler.model.groups import NATIVE_LEAF, Group
from py_scheduler.model.jobs import Job
from py_scheduler.model.jobsets import JobSet
from py_scheduler.model.kinds import DEVICE_KINDS
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.nodes import Node
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import BOUND, PENDING, TERMINATING, Pod, State
from py_scheduler.model.settings import DEFAULT_ACCELERATORS
from py_scheduler.model.workloads import NATIVE_WORKLOAD, WORKLOAD

# No filter reads these kinds, and they change often.
_UNREAD_BY_FILTERS = frozenset(
    {
        "PodDisruptionBudget",
        "Job",
        "CronJob",
        "JobSet",
        "LeaderWorkerSet",
        "Deployment",
        WORKLOAD,
        NATIVE_WORKLOAD,
        "FairQueue",
        *SCHEDULERS,
    }
)
# Caches are swept whenever as many pods have been deleted as are left, and at least this many. So they follow the pods
# that exist, not all that there ever were, and rebuilding what a sweep dropped costs little for each pod.
SWEEP_AFTER = 1000


class World:
    def __init__(
        self,
        scheduler_names: frozenset[str],
        without_devices: Collection[str] = (),
        accelerators: tuple[str, ...] = DEFAULT_ACCELERATORS,
    ) -> None:
        """`without_devices` are the names whose profiles ignore claims."""
        self.cluster = Cluster()
        self.devices = DeviceBook(self.cluster, self.shown, scheduler_names.difference(without_devices), accelerators)
        self.forest = Forest(self.cluster.objects, scheduler_names)
        self.trees = Trees(self.forest, self.cluster)
        self.homes = Homes()
        self.pods: dict[str, Pod] = {}  # by UID
        self.pending: dict[Ref, Pod] = {}  # those that are ours to bind
        self.nominated: dict[str, Pod] = {}  # pending pods of any scheduler with a nominated node, by UID
        self.job_pods = JobPods()
        self.run_times = RunTimes()
        self.suspendable_kinds = frozenset({"Job", "JobSet"})  # the operator leaves out those that it has no right to
        self.news = News()
        self.changed_pods: set[str] | None = None  # if it is set, the UID of each pod that changes is added
        # If it is set: the nodes and pods whose devices were counted anew because some other object has changed.
        self.recounted: list[Node | Pod] | None = None
        self.revision = 0  # rises with every change, also one that is no news
        self._refs: defaultdict[str, dict[str, Ref]] = defaultdict(dict)  # by kind and UID; not for pods
        self._shown: dict[str, Pod] = {}  # for pods with a write laid on top
        self._binding: dict[str, str] = {}
        self._grants: dict[str, tuple[Grant, ...]] = {}  # of the pods that we bound, for as long as they use that node
        self._evicting: set[str] = set()
        self._deleted = 0  # pods, since the last sweep

    def put(self, record: Object) -> None:
        if isinstance(record, Pod):
            self._put_pod(record)
            return
        if isinstance(record, Node):
            record = self.devices.supply.equip(record)
        elif isinstance(record, Claim):
            if (admitted := self.devices.admit(record)) is None:
                return
            record = admitted
        ref = record.ref
        old = self.cluster.nodes.get(ref.name) if isinstance(record, Node) else self.cluster.objects.find(ref)
        if old == record:
            return
        if old is not None:
            del self._refs[ref.kind][old.uid]
        self._refs[ref.kind][record.uid] = ref
        if not isinstance(record, Node):
            self.cluster.objects.put(record)
            self._object_changed(ref, old, record)
        elif self.cluster.put_node(record):
            self._node_changed(ref.name)

    def delete(self, kind: str, uid: str) -> None:
        if kind == "Pod":
            if (pod := self.pods.get(uid)) is not None:
                self._swap(pod, None)
                self._forget_writes(uid)
                self.forest.orphans.forget(uid)
                self.news.gone.append(pod)
                if self.devices.concerns(pod):
                    self._renew(self.devices.file(uid, None))
                self._deleted += 1
                if self._deleted >= max(SWEEP_AFTER, len(self.pods)):
                    self._deleted = 0
                    self.cluster.sweep()
                    self.run_times.sweep()
                    memos.forget()
        elif (ref := self._refs[kind].pop(uid, None)) is None:
            return
        elif kind == "Node":
            self.cluster.remove_node(ref.name)
            self._node_changed(ref.name)
        else:
            old = self.cluster.objects.find(ref)
            self.cluster.objects.remove(ref)
            self._object_changed(ref, old, None)

    def set_listed(self, kind: str, listed: bool) -> None:
        """Says whether we know which objects of an optional kind exist."""
        if listed == (kind in self.forest.unlisted):
            self.forest.unlisted ^= {kind}
            self._renew(self.devices.set_unlisted(self.forest.unlisted))
            for uid in self.forest.lookers_of_kind(kind):
                self._swap(self.pods[uid], self.pods[uid])
                if listed and self.pods[uid].uses_node:  # it may be evicted again
                    self.news.room_freed((), far=True)

    def bar_devices(self, why: str) -> None:
        """Has the pods that need devices wait for this reason, until it is called with none."""
        self._renew(self.devices.set_obstacle(why))

    def take_news(self, most: int | None = None) -> News:
        """With `most`, it takes only so many `leaves` and `groups`, or none until their trees have been counted."""
        news, self.news = self.news, News()
        if most is not None and (news.leaves or news.groups):
            self.news.leaves, self.news.groups = news.leaves, news.groups
            news.leaves, news.groups = take(news.leaves, most), take(news.groups, most)
            if not self.trees.count_some(news.leaves | news.groups, most):
                self.news.leaves |= news.leaves
                self.news.groups |= news.groups
                news.leaves, news.groups = set(), set()
        # Now, so that the end of a run is noticed before the next one's pods come.
        self.trees.advance_runs((*news.leaves, *news.groups))
        return news

    def uids(self, kind: str) -> Collection[str]:
        return (self.pods if kind == "Pod" else self._refs[kind]).keys()

    def records(self, kind: str) -> list[Object]:
        if kind in ("Pod", "Node"):
            return list((self.pods if kind == "Pod" else self.cluster.nodes).values())
        return list(filter(None, map(self.cluster.objects.find, self._refs[kind].values())))

    def shown(self, uid: str) -> Pod | None:
        """A pod as the API server showed it."""
        return self._shown.get(uid) or self.pods.get(uid)

    def being_bound(self, uid: str) -> bool:
        return uid in self._binding

    def unconfirmed(self) -> list[Pod]:
        """The pods that are being bound."""
        return [self.pods[uid] for uid in self._binding]

    def assume_bound(self, placement: Placement) -> None:
        """A pod that has been deleted since it was planned is passed over: its bind will fail."""
        uid = placement.pod.uid
        if uid not in self.pods:
            return
        self._binding[uid] = placement.node
        if placement.grants:
            self._grants[uid] = placement.grants
        self._lay_over(shown := self._shown.get(uid) or self.pods[uid])
        if shown.shape.devices and any(need.shared for need in shown.shape.devices.needs):
            self._put_pod(shown)  # it may be the one to count a shared claim now

    def assume_evicted(self, uid: str) -> None:
        if uid in self.pods:
            self._evicting.add(uid)
            self._lay_over(self._shown.get(uid) or self.pods[uid])

    def unassume(self, uid: str) -> None:
        """Our write did not happen."""
        if (shown := self._shown.get(uid)) is not None:
            self._forget_writes(uid)
            self._swap(self.pods[uid], shown)
            if shown.claims:
                self._put_pod(shown)

    def _forget_writes(self, uid: str) -> None:
        self._shown.pop(uid, None)
        self._binding.pop(uid, None)
        self._evicting.discard(uid)

    def _put_pod(self, pod: Pod) -> None:
        before, others = self.shown(pod.uid), None
        if self.devices.concerns(pod) or (before and before.extended_claim):
            others = self.devices.file(pod.uid, pod, being_bound=pod.uid in self._binding)
            pod = self.devices.complete(pod, before)
        if before == pod and (others is None or self._has_its_grants(pod.uid)):
            return
        self._lay_over(pod)
        if others:
            self._renew(others)
        leaf = self.forest.leaf_of.get(pod.uid)
        if leaf is not None and (before is None or before.state is not pod.state):
            self.forest.members[leaf].witness(before.state if before else None, pod)

    def _renew(self, outdated: Outdated) -> None:
        """Takes in again the records that follow from the objects of devices."""
        for record in self.devices.records(outdated, self.pods):
            self.put(record)
            if self.recounted is not None and not isinstance(record, Claim):
                self.recounted.append(record)
        if outdated.freed:
            self.news.room_freed((), far=True)
            self.news.changes |= Change.OBJECT

    def _grants_of(self, pod: Pod) -> tuple[Grant, ...]:
        planned = self._grants.get(pod.uid, ())
        if not (pod.claims or pod.extended_claim):
            return planned
        return self.devices.named(pod, planned) if pod.uid in self._binding else self.devices.grants(pod, planned)

    def _has_its_grants(self, uid: str) -> bool:
        placement = self.cluster.placements.get(uid)
        return placement is None or placement.grants == self._grants_of(placement.pod)

    def _lay_over(self, shown: Pod) -> None:
        uid, pod = shown.uid, shown
        if uid in self._binding:
            if pod.state in (PENDING, State.WITHHELD):
                state = BOUND if pod.deleted is None else TERMINATING
                pod = replace(pod, state=state, node=self._binding[uid])
            else:
                del self._binding[uid]
        if uid in self._grants and pod.node and (uid in self._binding or self.devices.makes_claims):
            pod = as_placed(Placement(pod, pod.node, once_placed(self._grants[uid], pod.shape.requests)))
        if uid in self._evicting:
            if pod.state is BOUND:
                pod = replace(pod, state=TERMINATING)
            else:
                self._evicting.remove(uid)
        if pod is shown:
            self._shown.pop(uid, None)
        else:
            self._shown[uid] = shown
        old = self.pods.get(uid)
        if old and old.state is PENDING and self.forest.is_alone(uid) and _only_bound(old, pod):
            self._bind_alone(old, pod)
        elif old and _only_progressed(old, pod) and self.forest.is_settled(uid):
            self._refresh(pod)
        else:
            self._swap(old, pod)

    def _refresh(self, pod: Pod) -> None:
        """Does what `_swap` would, for a pod that stays where it is filed and charged."""
        self.cluster.refresh(pod)
        self._touch(pod)
        if leaf := self.forest.refresh(pod):
            self.trees.members_changed(leaf)
            self.news.touched.add(leaf)

    def _touch(self, pod: Pod) -> None:
        self.revision += 1
        if self.changed_pods is not None:
            self.changed_pods.add(pod.uid)
        del self.pods[pod.uid]  # the latest to change comes last
        self.pods[pod.uid] = pod

    def _bind_alone(self, old: Pod, new: Pod) -> None:
        """Does what `_swap` would, without asking again which group the pod is in."""
        self._recharge(old, new)
        self._touch(new)
        self.job_pods.add(new)
        if self.pending.get(ref := old.ref) is old:
            del self.pending[ref]
        if self._ours_to_bind(old):
            self.news.pods.add(ref)
        self.forest.bind_alone(new)
        self._recount(self.forest.rollouts.counted_by(new.uid))

    def _recount(self, leaves: Iterable[Ref]) -> None:
        for leaf in leaves:
            self.trees.members_changed(leaf)
            self.news.leaves.add(leaf)

    def _swap(self, old: Pod | None, new: Pod | None) -> None:
        self.revision += 1
        if self.changed_pods is not None and (either := new or old):
            self.changed_pods.add(either.uid)
        self._recharge(old, new)
        if old and self._has_ended(old, new):
            self.news.ended.append(old)
        counted_before = self.forest.rollouts.counted_by(old.uid) if old else ()
        before, after = self._unfile(old) if old else None, self._file(new) if new else None
        if counted_before != (counted_now := self.forest.rollouts.counted_by(new.uid) if new else ()):
            self._recount((*counted_before, *counted_now))
        material = old is None or new is None or before != after or _as_planned(old) != _as_planned(new)
        if before or after:
            self._note_filing(old, new, before, after, material=material)
        for pod in (old, new) if material else ():
            if pod is not None and self._ours_to_bind(pod):
                self.news.pods.add(pod.ref)

    def _note_filing(self, old: Pod | None, new: Pod | None, before: object, after: object, *, material: bool) -> None:
        """`before` and `after` are the pod's leaf, or why it has none yet. Plans read a `material` change."""
        if material:
            if isinstance(before, Ref):
                self.forest.vacate(before)
            self._note_move(old, new, before, after)
        for leaf in (before, after):
            if isinstance(leaf, Ref):
                self.trees.members_changed(leaf)
                self.news.touched.add(leaf)
                if material:
                    self.news.leaves.add(leaf)

    def _has_ended(self, old: Pod, new: Pod | None) -> bool:
        ran = old.state is BOUND and (new is None or new.state is not BOUND)
        return ran and old.uid not in self._evicting and (new or old).disruption is None

    def _note_move(self, old: Pod | None, new: Pod | None, before: object, after: object) -> None:
        """A bound pod is lost when it ends, and already when it leaves its leaf because its owner is being deleted."""
        was_in = before if old and old.state is BOUND and isinstance(before, Ref) else None
        is_in = after if new and new.state is BOUND and isinstance(after, Ref) else None
        if new and is_in and is_in != was_in:
            self.homes.note(is_in, Move(new, arrived=True))
        elif old and was_in and not is_in and old.uid not in self._binding:
            doomed = new and new.state is BOUND and owner_is_gone(new, self.cluster.objects.find)
            if new is None or new.state in (TERMINATING, State.FAILED) or doomed:
                self.homes.note(was_in, Move(new or old, arrived=False, evicted=old.uid in self._evicting))

    def _file(self, pod: Pod) -> object:
        self.pods[pod.uid] = pod
        self.job_pods.add(pod)
        if self._ours_to_bind(pod):
            self.pending[pod.ref] = pod
        if pod.nominated and pod.state is PENDING:
            self.nominated[pod.uid] = pod
            self.news.nominations = True
        return self.forest.join(pod) or self.forest.unresolved.get(pod.uid)

    def _unfile(self, pod: Pod) -> object:
        del self.pods[pod.uid]
        self.job_pods.remove(pod)
        if pod.state is PENDING:
            self.news.nominations |= self.nominated.pop(pod.uid, None) is not None
            if self.pending.get(pod.ref) is pod:
                del self.pending[pod.ref]
        unresolved = self.forest.unresolved.get(pod.uid)
        return self.forest.leave(pod) or unresolved

    def _ours_to_bind(self, pod: Pod) -> bool:
        return pod.state is PENDING and pod.scheduler in self.forest.scheduler_names

    def _recharge(self, old: Pod | None, new: Pod | None) -> None:
        old = old if old and old.uses_node else None
        new = new if new and new.uses_node else None
        relabelled = (
            old is None or new is None or (old.node, old.state, old.labels) != (new.node, new.state, new.labels)
        )
        if old and new and not relabelled and old.shape is new.shape:
            self.cluster.refresh(new)
            if not (new.claims or new.extended_claim) or self._has_its_grants(new.uid):
                return
        if old:
            self.cluster.remove(old.uid)
            if new is None or new.node != old.node:
                self._grants.pop(old.uid, None)
            if relabelled or (new and new.shape.requests != old.shape.requests):
                self.news.room_freed([old.node or ""], far=bool(old.shape.anti_affinity))
                self.news.departed.append(old)
        if new and new.node:
            self.cluster.add(Placement(new, new.node, self._grants_of(new)))
            if relabelled:
                self.news.changes |= Change.POD_ARRIVED
                self.news.arrived.append(new)

    def _node_changed(self, name: str) -> None:
        self.revision += 1
        self.trees.node_changed(name)
        self.news.nodes.add(name)
        self.news.changes |= Change.NODE

    def _object_changed(self, ref: Ref, old: Object | None, new: Object | None) -> None:
        self.revision += 1
        if ref.kind in DEVICE_KINDS:
            self._renew(self.devices.changed(ref, old, new))
            return
        if isinstance(old, Group) and isinstance(new, Group) and replace(old, status=new.status) == new:
            if self.trees.has_failed(ref):  # perhaps on the former status
                self.news.requeue(ref)
            self.trees.status_changed(new)
            self.news.touched.add(ref)
            return
        self.trees.object_changed(ref)
        if self.homes.by_ref:
            self.homes.objects.add(ref)
        if isinstance(old, Group) or isinstance(new, Group):
            before, after = (group if isinstance(group, Group) else None for group in (old, new))
            self.forest.regroup(before, after)
            self.trees.group_changed(ref, below := self.forest.below(ref))
            self.news.groups |= {ref, *below}
            if before and before.parent:
                self.news.requeue(before.parent)
                if not before.leaf or ((members := self.forest.members.get(ref)) and members.bound):
                    # Its pods may have pinned its former siblings to a domain.
                    pinned = (group.ref for group in self.forest.lineage(before.parent) if group.topology)
                    self.news.groups.update(each for above in pinned for each in self.forest.below(above))
            if before and after is None:  # its pods may now be evicted one by one
                self.news.room_freed((), far=True)
        elif ref.kind not in _UNREAD_BY_FILTERS and _as_looked_up(old) != _as_looked_up(new):
            self.news.changes |= Change.OBJECT
        refile = _as_looked_up(old) != _as_looked_up(new)
        if refile:
            for uid in self.forest.lookers(ref):
                self._swap(self.pods[uid], self.pods[uid])
                self._requeue_leaf_of(uid)
                if _deadline(old) != _deadline(new) and self._ours_to_bind(self.pods[uid]):
                    self.news.pods.add(self.pods[uid].ref)
        elif _progress(old) != _progress(new):
            self._requeue_leaf_of(self.forest.a_looker(ref))
        self._recount(self.forest.jobs.refile(ref, lookers_too=refile))

    def _requeue_leaf_of(self, uid: str | None) -> None:
        if leaf := self.forest.leaf_of.get(uid or ""):
            self.news.leaves.add(leaf)


def _as_looked_up(found: Object | None) -> object:
    """What a pod's membership reads of an object."""
    if isinstance(found, Group):
        return found if found.ref.kind == NATIVE_LEAF else found.derived is None
    return found.without_progress if isinstance(found, Job | JobSet | Controller) else found


def _deadline(found: Object | None) -> int | None:
    return found.deadline_seconds if isinstance(found, Job) else None


def _progress(found: Object | None) -> object:
    """What a tree reads of its pods' owner, beyond what their membership does."""
    if isinstance(found, Job):
        return found.succeeded, found.given_up, found.ended
    return (found.size, found.rollout.desired) if isinstance(found, Controller) else None


def _only_bound(old: Pod, new: Pod) -> bool:
    """Whether a pending pod that had no nomination has got a node, and differs in nothing else."""
    return new.state is BOUND and not old.nominated and replace(new, state=PENDING, node=None) == old


def _only_progressed(old: Pod, new: Pod) -> bool:
    """Whether a bound pod differs only in what its bind and its kubelet have written, and no index reads."""
    if old.state is not BOUND or new.claims or new.extended_claim:
        return False
    return new == replace(
        old,
        started=new.started,
        ready=new.ready,
        version=new.version,
        nominated=new.nominated,
        unscheduled=new.unscheduled,
    )


def _as_planned(pod: Pod) -> tuple[object, ...]:
    """What a plan for the pod's root reads of it."""
    if pod.state is not PENDING:
        return pod.state, pod.node, pod.deleted is None
    return pod.state, pod.shape, pod.labels, pod.annotations, pod.owner, pod.deadline_seconds, pod.unready
