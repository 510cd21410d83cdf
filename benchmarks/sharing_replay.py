"""Replays a trace that is split among four teams, one of which floods, with and without FairQueues.

Each job is dealt to a team at random, by `Team.jobs`. The team that floods submits each of its jobs three times. A job
is a gang that is evicted whole. It takes 30 s to go, and then starts again from its last hourly checkpoint. The replay
ends with the trace's last arrival, and the engine never sees a duration.

- A job is *within its guarantee* if, when it arrives, it fits there together with all its team's running and waiting
  work. *Topology allows it* if there would be places for its pods once all borrowers were gone.
- GPU-hours are compared with the weights over the time in which the three busy teams all have work waiting.
"""

import argparse
import math
import random
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from benchmarks.outages import HOUR, NODE_GPUS
from benchmarks.replay import read_trace, synthetic
from benchmarks.timeline import Timeline
from py_scheduler.model.fair_queues import MIN_RUNTIME_SECONDS
from py_scheduler.model.pods import State
from tests.support.scenario import GPU, Scenario, nodes, pod, record
from tests.support.teams import fair_queue, gang

GRACE, DAY = 30, 24 * HOUR
PROMISED = MIN_RUNTIME_SECONDS + GRACE
ON_TIME, WEIGHT_TOLERANCE, UTILISATION_TOLERANCE = 0.99, 0.1, 0.02


class Team(NamedTuple):
    jobs: float  # its part of the trace
    weight: int
    guaranteed: float
    copies: int = 1


TEAMS = {
    "light": Team(0.1, 1, 0.1),
    "steady": Team(0.25, 1, 0.1),
    "large": Team(0.45, 2, 0.2),
    "flood": Team(0.2, 1, 0.1, copies=3),
}
BUSY = ("steady", "large", "flood")


@dataclass(eq=False)
class Run:
    """One job."""

    name: str
    team: str
    arrival: float
    gpus: int
    left: float  # seconds of work
    records: list = field(default_factory=list)
    started: float | None = None
    promised: bool | None = None  # if it is within its guarantee: whether topology allows it; None once it has started


@dataclass
class Results:
    used: Counter = field(default_factory=Counter)  # GPU-seconds by team
    used_while_busy: Counter = field(default_factory=Counter)
    busy_seconds: float = 0
    daily: Counter = field(default_factory=Counter)  # by team and day
    lost: float = 0  # GPU-seconds of work since the last checkpoint, and of grace periods
    reclaims: int = 0
    waits: dict = field(default_factory=lambda: {True: [], False: []})  # within guarantees, by whether topology allows


class Replay(Timeline):
    def __init__(self, node_count, with_queues):
        self.capacity = node_count * NODE_GPUS
        super().__init__(Scenario().put(nodes(node_count, cpu=96, gpu=NODE_GPUS)))
        for name, team in TEAMS.items() if with_queues else ():
            self.run.put(fair_queue(name, int(team.guaranteed * self.capacity), weight=team.weight))
        self.results = Results()
        self._jobs = {}  # by the name of their root
        self._running, self._waiting = Counter(), Counter()  # GPUs by team

    def play(self, jobs):
        run, end = self.run, jobs[-1].arrival
        run.now = jobs[0].arrival
        for job in jobs:
            self._at(job.arrival, partial(self._arrive, job))
        self._play_until(end)
        self._pass(end)
        for job in self._jobs.values():
            if job.promised is not None and end - job.arrival > PROMISED:
                self.results.waits[job.promised].append(end - job.arrival)
        return self.results

    def _pass(self, now):
        seconds, results, busy = now - self.run.now, self.results, all(self._waiting[team] for team in BUSY)
        for team, gpus in self._running.items():
            results.used[team] += gpus * seconds
            results.used_while_busy[team] += gpus * seconds * busy
            for day in range(int(self.run.now // DAY), int(now // DAY) + 1):
                results.daily[team, day] += gpus * (min(now, (day + 1) * DAY) - max(self.run.now, day * DAY))
        results.busy_seconds += seconds * busy
        self.run.now = now

    def _arrive(self, job):
        asked = self._running[job.team] + self._waiting[job.team] + job.gpus
        if self.run.scheduler.policy.shares and asked <= int(TEAMS[job.team].guaranteed * self.capacity):
            job.promised = self._topology_allows(job)
        self._submit(job)

    def _topology_allows(self, job):
        """Goes by the entitlements that the job's own demand leads to, so it is asked once that is counted."""
        shares, world = self.run.scheduler.policy.shares, self.run.world
        self._submit(job)
        for _ in self.run.scheduler.policy.keep_up(self.run.now):
            pass
        free = Counter(dict.fromkeys(world.cluster.nodes, NODE_GPUS))
        for name in TEAMS:
            for unit in shares.units(shares.hierarchy.accounts[name]):
                for member in unit.pods if name == job.team or not unit.borrows else ():
                    free[member.node] -= member.shape.requests[GPU]
        size = min(job.gpus, NODE_GPUS)
        return sum(gpus // size for gpus in free.values()) >= math.ceil(job.gpus / size)

    def _submit(self, job):
        if job.records:
            return
        name, now = f"{job.name}r{next(self._serial)}", self.run.now
        parts = [min(NODE_GPUS, job.gpus - start) for start in range(0, job.gpus, NODE_GPUS)]
        fields = {"namespace": job.team, "created": now, "group": name if parts[1:] else None}
        made = [pod(f"{name}-{at}" if parts[1:] else name, cpu=n, gpu=n, **fields) for at, n in enumerate(parts)]
        job.records = list(map(record, [*gang(job.team, name, len(parts), whole=True)[: len(parts) > 1], *made]))
        for each in job.records:
            self.run.world.put(each)
        self._jobs[name] = job
        self._waiting[job.team] += job.gpus

    def _bind(self, plan):
        job, now = self._jobs[plan.root.name], self.run.now
        for member, node, _ in plan.placements:
            self.run.world.put(replace(member, state=State.BOUND, node=node, started=now))
        self.run.scheduler.bind_finished(plan, (), {}, now)
        if job.promised is not None:
            self.results.waits[job.promised].append(now - job.arrival)
        job.started, job.promised = now, None
        self._waiting[job.team] -= job.gpus
        self._running[job.team] += job.gpus
        self._at(now + job.left, partial(self._finish, plan.root.name))

    def _finish(self, name):
        if job := self._jobs.pop(name, None):
            self._remove(job)

    def _remove(self, job):
        for each in job.records:
            self.run.world.delete(each.ref.kind, each.uid)
        self._running[job.team] -= job.gpus
        job.records = []

    def _evict(self, eviction):
        now = self.run.now
        for victim in eviction.victims:
            self.run.world.put(replace(victim, state=State.TERMINATING, deleted=now + GRACE))
            if job := self._jobs.pop(victim.name.partition("-")[0], None):
                saved = (now - job.started) // HOUR * HOUR
                job.left -= saved
                self.results.lost += (now + GRACE - job.started - saved) * job.gpus
                self.results.reclaims += 1
                self._at(now + GRACE, partial(self._remove, job))
                self._at(now + GRACE, partial(self._submit, job))


def replay(trace, node_count, seed, with_queues):
    rng, jobs = random.Random(seed), []
    for number, job in enumerate(trace):
        [team] = rng.choices(list(TEAMS), [each.jobs for each in TEAMS.values()])
        jobs += [Run(f"j{number}c{n}", team, job.arrival, job.gpus, job.duration) for n in range(TEAMS[team].copies)]
    return Replay(node_count, with_queues).play(jobs)


def plot(runs, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for axes, (title, results) in zip(figure.subplots(1, 2, sharey=True), runs.items(), strict=True):
        days = sorted({day for _, day in results.daily})[1:-1]
        series = ([results.daily[team, day] / DAY for day in days] for team in TEAMS)
        axes.stackplot(np.subtract(days, days[0]), *series, labels=list(TEAMS))
        axes.set(title=title, xlabel="day", ylabel="GPUs in use", xmargin=0)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), frameon=False, loc="outside right center", reverse=True)
    figure.savefig(path, dpi=110)


def report(runs, gpu_seconds):
    """Returns whether every target is met."""
    without, shared = runs.values()
    for title, results in runs.items():
        hours = ", ".join(f"{team} {results.used[team] / HOUR:,.0f}" for team in TEAMS)
        print(f"{title}: utilisation {results.used.total() / gpu_seconds:.2%}; GPU-hours: {hours}")
    print(f"{shared.reclaims} reclaimed, losing {shared.lost / HOUR:,.0f} GPU-hours ({shared.lost / gpu_seconds:.2%})")
    on_time = {allowed: sum(wait <= PROMISED for wait in waits) for allowed, waits in shared.waits.items()}
    for allowed, waits in shared.waits.items():
        where = "where topology allows it" if allowed else "where it doesn't"
        print(f"within a guarantee, {where}: {on_time[allowed]} of {len(waits)} start within {PROMISED} s")
    total, weights = sum(shared.used_while_busy[team] for team in BUSY), sum(TEAMS[team].weight for team in BUSY)
    ratios = {team: shared.used_while_busy[team] / max(1, total) * weights / TEAMS[team].weight for team in BUSY}
    shares = ", ".join(f"{team} {ratio:.3f}" for team, ratio in ratios.items())
    print(f"GPU-hours over the weight's part, in the {shared.busy_seconds / HOUR:,.0f} h when all had work: {shares}")
    return (
        on_time[True] >= ON_TIME * len(shared.waits[True]) > 0
        and all(abs(ratio - 1) <= WEIGHT_TOLERANCE for ratio in ratios.values())
        and without.used.total() - shared.used.total() <= UTILISATION_TOLERANCE * gpu_seconds
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", nargs="?")
    parser.add_argument("--nodes", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--days", type=float, default=math.inf, help="replay only so many days from the start")
    parser.add_argument("--plot", metavar="FILE")
    args = parser.parse_args()
    capacity = args.nodes * NODE_GPUS
    trace = read_trace(args.trace) if args.trace else synthetic(args.seed, capacity)
    end = trace[0].arrival + args.days * DAY
    trace = [job for job in trace if 0 < job.gpus <= capacity and job.arrival <= end]
    with ProcessPoolExecutor(2) as pool:
        found = pool.map(partial(replay, trace, args.nodes, args.seed), (False, True))
        runs = dict(zip(("Without queues", "With FairQueues"), found, strict=True))
    if args.plot:
        plot(runs, args.plot)
    return int(not report(runs, capacity * (trace[-1].arrival - trace[0].arrival)))


if __name__ == "__main__":
    sys.exit(main())
