"""Replays services that come and go, and pods of 8 GPUs among them, with and without `defragment`.

The workload is seeded, and the engine runs on a virtual clock. A service has 1 to 4 replicas of 1, 2 or 4 GPUs, and
half of the services have a budget of one disruption. An evicted pod takes 30 s to go, and a new one 60 s to be ready.
Half of the services replace a pod at once, as a ReplicaSet does, and half when it is gone, as a StatefulSet does.

It fails if a move exceeds a budget, or if a moved pod is not bound again by the time that it has gone.
"""

import argparse
import math
import random
import sys
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from msgspec.structs import replace

from benchmarks.outages import HOUR, NODE_GPUS
from benchmarks.timeline import Timeline
from py_scheduler.engine.decisions import Cause
from py_scheduler.model.pods import State
from py_scheduler.model.settings import GangSettings, Settings
from tests.support.scenario import Scenario, nodes, pod, record
from tests.support.services import budget, controller, replica

GRACE, START_UP = 30, 60
SLACK = 5  # seconds, for the engine's own pauses
LARGE_SHARE = 0.25  # of the GPU time that is asked for


@dataclass
class Work:
    name: str
    arrival: float
    duration: float
    gpus: int
    replicas: int = 1
    kind: str | None = None  # of its controller; a pod of 8 GPUs has none
    guarded: bool = False


def workload(seed, capacity, days, load):
    rng, found = random.Random(seed), []
    for large, share in ((True, LARGE_SHARE), (False, 1 - LARGE_SHARE)):
        left = share * load * capacity * days * 24 * HOUR
        while left > 0:
            name, arrival = f"w{len(found)}", rng.uniform(0, days * 24 * HOUR)
            duration = min(rng.lognormvariate(math.log((2 if large else 8) * HOUR), 1), 96 * HOUR)
            service = rng.choice([1, 1, 2, 4]), rng.randint(1, 4), rng.choice(["ReplicaSet", "StatefulSet"])
            found.append(Work(name, arrival, duration, *((NODE_GPUS,) if large else (*service, rng.random() < 0.5))))
            left -= duration * found[-1].gpus * found[-1].replicas
    return found


@dataclass
class Results:
    waits: dict = field(default_factory=lambda: {"large": [], "service": []})
    restarted: list = field(default_factory=list)  # the GPUs of each moved pod
    faults: Counter = field(default_factory=Counter)


class Replay(Timeline):
    def __init__(self, node_count, settings):
        super().__init__(Scenario(settings).put(nodes(node_count, cpu=96, gpu=NODE_GPUS)))
        self.results = Results()
        self._pods = {}  # the work and the ordinal of each pod that exists and is not leaving, by UID
        self._ready = {}  # the UIDs of the ready pods, for each work that has not ended
        self._due = {}  # when a moved pod must be bound again, by its work's name and its ordinal

    def play(self, works):
        for work in works:
            self._at(work.arrival, partial(self._arrive, work))
        self._play_until()
        return self.results

    def _arrive(self, work):
        self._ready[work.name] = set()
        if work.kind:
            self.run.put(controller(work.name, work.kind, work.replicas))
            self._at(self.run.now + work.duration, partial(self._end, work))
        for ordinal in range(work.replicas):
            self._create(work, ordinal)

    def _create(self, work, ordinal):
        if work.name in self._ready:
            name, fields = f"{work.name}-{next(self._serial)}", {"gpu": work.gpus, "created": self.run.now}
            new = record(replica(name, work.name, work.kind, **fields) if work.kind else pod(name, **fields))
            self._pods[new.uid] = work, ordinal
            self.run.world.put(replace(new, created=self.run.now))
            self._show_budget(work)

    def _bind(self, plan):
        now = self.run.now
        for member, node, _ in plan.placements:
            work, ordinal = self._pods[member.uid]
            self.run.world.put(replace(member, state=State.BOUND, node=node, started=now))
            if self._due.pop((work.name, ordinal), None) is None:
                self.results.waits["service" if work.kind else "large"].append(now - member.created)
            self._at(now + START_UP, partial(self._be_ready, work, member.uid))
            if not work.kind:
                self._at(now + work.duration, partial(self._end, work))
        self.run.scheduler.bind_finished(plan, (), {}, now)

    def _be_ready(self, work, uid):
        if uid in self._pods:
            self._ready[work.name].add(uid)
            self._show_budget(work)

    def _allowed(self, work):
        return max(0, len(self._ready[work.name]) - (work.replicas - 1))

    def _show_budget(self, work):
        if work.guarded:
            self.run.put(budget(work.name, self._allowed(work)))

    def _evict(self, eviction):
        assert eviction.cause is Cause.MOVE
        gone = self.run.now + GRACE
        for victim in eviction.victims:
            work, ordinal = self._pods.pop(victim.uid)
            self.results.restarted.append(work.gpus)
            self.results.faults["moves beyond a budget"] += work.guarded and not self._allowed(work)
            self._ready[work.name].discard(victim.uid)
            self._show_budget(work)
            self.run.world.put(replace(victim, state=State.TERMINATING, deleted=gone))
            self._at(gone, partial(self.run.world.delete, "Pod", victim.uid))
            self._at(gone if work.kind == "StatefulSet" else self.run.now, partial(self._create, work, ordinal))
            self._due[work.name, ordinal] = gone
            self._at(gone + SLACK, partial(self._check, work, ordinal, gone))

    def _check(self, work, ordinal, due):
        late = work.name in self._ready and self._due.get((work.name, ordinal)) == due
        self.results.faults["moved pods without a place"] += late

    def _end(self, work):
        del self._ready[work.name]
        for uid in [uid for uid, (owner, _) in self._pods.items() if owner is work]:
            found = self.run.world.pods[uid]
            if found.node is None and (work.name, self._pods[uid][1]) not in self._due:
                self.results.waits["service"].append(self.run.now - found.created)
            del self._pods[uid]
            self.run.world.delete("Pod", uid)
        if work.kind:
            self.run.delete(work.kind, work.name).delete("PodDisruptionBudget", work.name)


def compare(seed, node_count, days, load):
    """The results without moves, and with."""
    works = workload(seed, node_count * NODE_GPUS, days, load)
    return [Replay(node_count, Settings(gang=GangSettings(defragment=on))).play(works) for on in (False, True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=32)
    parser.add_argument("--days", type=float, default=14)
    parser.add_argument("--load", type=float, default=0.85)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    args = parser.parse_args()
    runs = [compare(seed, args.nodes, args.days, args.load) for seed in args.seeds]
    faults = Counter()
    for name, results in zip(("without moves", "with moves"), zip(*runs, strict=True), strict=True):
        restarted = [gpus for each in results for gpus in each.restarted]
        print(f"{name}: {len(restarted)} pods restarted, with {sum(restarted)} GPUs")
        for sort in ("large", "service"):
            waits = np.array([wait for each in results for wait in each.waits[sort]]) / 60
            print(
                f"  {len(waits):6} {sort:8} pods: mean wait {waits.mean():.1f} min, 99th {np.percentile(waits, 99):.1f}"
            )
        faults += sum((each.faults for each in results), Counter())
    print(f"faults: {dict(faults) or 'none'}")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
