"""Which finished work counts toward the minimums of one gang.

A success counts for the run that it belongs to, and for the runs that it was bound with. A pod of any other run faces
the whole barrier. Where a Job keeps count, its status overrules what we saw of its pods.

Nothing records which Jobs ran together under a group that we don't write, or that was deleted meanwhile. So an ended
Job also counts for the Jobs that existed while it ran, but only for the part of the minimum that they can't supply.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from py_scheduler.engine.groups.members import Members
from py_scheduler.engine.groups.successes import Successes
from py_scheduler.model.jobs import Job


class Credit(NamedTuple):
    counted: int = 0  # toward the minimum
    succeeded: int = 0  # to be shown


NO_CREDIT = Credit()


@dataclass(frozen=True)
class LeafWork:
    minimum: int
    members: Members
    successes: Successes
    jobs: Sequence[Job]

    @property
    def live_runs(self) -> set[str]:
        return self.members.pending_runs.keys() | self.members.bound_runs.keys()

    def by_job_run(self) -> Counter[str]:
        """The successes of each run that has Jobs here."""
        counts: Counter[str] = Counter()
        for job in self.jobs:
            counts[job.run] += self.succeeded_in(job)
        return counts

    def succeeded_in(self, job: Job) -> int:
        """A Job's status follows its pods by about a second, in which the gang must not look short."""
        if job.uid not in self.members.uncounted:
            return job.succeeded
        owners = (pod.owner for pod in self.members.succeeded.values())
        return max(job.succeeded, sum(owner is not None and owner.uid == job.uid for owner in owners))


def credits(leaves: Sequence[LeafWork]) -> list[Credit]:
    """For all the leaves of one gang, or for one leaf with no gang above it."""
    live = {run for leaf in leaves for run in leaf.live_runs}
    fresh = {run for leaf in leaves for run in leaf.members.pending_runs if run not in leaf.successes.by_run}
    live_jobs = [job for leaf in leaves for job in leaf.jobs if job.run in live]
    newest = max((job.created for job in live_jobs), default=None)
    only_jobs_wait = fresh <= {job.run for job in live_jobs}
    found = []
    for leaf in leaves:
        counts = leaf.successes.by_run | leaf.by_job_run()
        runs = {run for run in counts if _runs_on(run, leaf, live, fresh)}
        succeeded = sum(counts[run] for run in runs)
        if only_jobs_wait:
            since = newest if live else max((job.created for job in leaf.jobs), default=None)
            succeeded += _of_ended_jobs(leaf, runs, since)
        given_up = sum(job.given_up for job in leaf.jobs if job.run in runs)
        shown = sum(leaf.successes.by_run.values()) if leaf.jobs else leaf.successes.total
        found.append(Credit(succeeded + given_up, max(succeeded, shown)))
    return found


def _runs_on(run: str, leaf: LeafWork, live: Collection[str], fresh: set[str]) -> bool:
    """Whether a run's successes in the leaf belong with the gang's live pods. `fresh` runs wait and haven't begun."""
    begun = leaf.successes.by_run.keys()
    if run in live:
        return fresh & leaf.members.pending_runs.keys() <= {run}
    going = {job.run for job in leaf.jobs if job.ended is None}
    if not live and run in going:
        return True
    replaced = bool(going - begun) and not leaf.live_runs and all(job.run != run for job in leaf.jobs)
    return run in begun and fresh <= begun and not replaced


def _of_ended_jobs(leaf: LeafWork, counted: Collection[str], since: float | None) -> int:
    """The successes of ended Jobs that are not yet counted, and that still ran when the newest Job was created."""
    if since is None:
        return 0
    succeeded = sum(
        job.succeeded
        for job in leaf.jobs
        if job.ended is not None
        and job.run not in counted
        and not job.in_set
        and since < max(job.ended, job.created + 1)
    )
    supplied = sum(job.size for job in leaf.jobs if job.ended is None)
    return min(succeeded, max(0, leaf.minimum - supplied))
