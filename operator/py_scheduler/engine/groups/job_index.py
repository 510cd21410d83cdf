"""Which Jobs' pods join which leaf, told from the Jobs alone. So it holds when the pods, or the leaf, are gone."""

from collections.abc import Iterator

from msgspec.structs import replace

from py_scheduler.engine.derived.index import DerivedIndex
from py_scheduler.engine.derived.wanted import Blueprint, Lookup
from py_scheduler.engine.groups.lookers import Lookers
from py_scheduler.engine.groups.membership import resolve
from py_scheduler.engine.nodes.store import Store
from py_scheduler.model.groups import Group
from py_scheduler.model.jobs import Job
from py_scheduler.model.jobsets import JobSet
from py_scheduler.model.meta import Object, Owner, Ref

Filed = tuple[Job, Ref, Ref | None]  # a Job, its leaf, and the derived root that it is listed under as finished


class JobIndex:
    """A source is a Job, or a JobSet, whose status speaks for finished Jobs that we are not shown."""

    def __init__(self, objects: Store, derived: DerivedIndex, scheduler_names: frozenset[str]) -> None:
        self._objects = objects
        self._derived = derived
        self._scheduler_names = scheduler_names
        self._by_leaf: dict[Ref, dict[str, Job]] = {}
        self._filed: dict[Ref, list[Filed]] = {}  # by source
        self._lookers: Lookers[Ref] = Lookers(objects)

    def of(self, leaf: Group, lookup: Lookup | None = None) -> list[Job]:
        """The Jobs that count for a leaf: those whose templates name it, and the one that it was made for."""
        lookup = lookup or self._objects.find
        filed = self._by_leaf.get(leaf.ref, {})
        jobs = {uid: job for uid, job in filed.items() if lookup(job.ref) in (None, job)}
        if leaf.owner and leaf.owner.kind == "Job" and (leaf.derived or not leaf.ours):
            job = lookup(leaf.owner.ref(leaf.ref.namespace))
            if isinstance(job, Job) and job.uid == leaf.owner.uid:
                jobs[job.uid] = job
        return list(jobs.values())

    def refile(self, changed: Ref, *, lookers_too: bool) -> set[Ref]:
        """Call it after an object has changed. Returns the leaves whose Jobs have changed."""
        leaves: set[Ref] = set()
        for source in {changed, *(self._lookers.of(changed) if lookers_too else ())}:
            before = self._unfile(source)
            after = self._file(source)
            if _as_counted(before) != _as_counted(after):
                leaves.update(leaf for _, leaf, _ in (*before, *after))
        return leaves

    def _unfile(self, source: Ref) -> list[Filed]:
        self._lookers.forget(source)
        filed = self._filed.pop(source, [])
        for job, leaf, root in filed:
            del self._by_leaf[leaf][job.uid]
            if not self._by_leaf[leaf]:
                del self._by_leaf[leaf]
            if root is not None:
                self._derived.drop_finished(root, job.uid)
        return filed

    def _file(self, source: Ref) -> list[Filed]:
        filed: list[Filed] = []
        for job in _jobs_of(self._objects.find(source)):
            if job.sample is None or (job.deleting and job.in_set):
                continue  # a JobSet runs a deleted Job again
            owner = Owner("batch/v1", "Job", job.ref.name, job.uid, True)
            sample = replace(job.sample, owner=owner, scheduler=min(self._scheduler_names))
            found, root = resolve(sample, self._lookers.lookup_for(source), self._scheduler_names), None
            if isinstance(found, Blueprint):
                if job.succeeded:
                    root = found.leaf.root
                    self._derived.add_finished(job.uid, found)
                found = found.leaf.ref
            if isinstance(found, Ref):
                self._by_leaf.setdefault(found, {})[job.uid] = job
                filed.append((job, found, root))
        if filed:
            self._filed[source] = filed
        return filed


def _as_counted(filed: list[Filed]) -> list[object]:
    return [(replace(job, spare_failures=0), leaf) for job, leaf, _ in filed]


def _jobs_of(source: Object | None) -> Iterator[Job]:
    if isinstance(source, Job):
        yield source
    elif isinstance(source, JobSet):
        yield from source.finished
