"""Checks what FairQueues promise, on the real engine, over small seeded cases.

A case has a tree of queues, nodes of up to two models, and lone pods and gangs of three priorities that come and go for
an hour. In every other case some nodes are tainted, and some pods ask for CPU alone. Every victim is recreated.
The checks take the entitlements from the engine, and work out all else themselves:

- evictions end;
- no unit is reclaimed that is protected or too young, or for a queue that then exceeds its entitlement;
- a pod without GPUs is reclaimed only for a queue that stays within its guarantee;
- no limit is passed;
- at rest, with no room held, no root waits that fits within its limits;
- entitlements come to no more than there is, and cover every guarantee. If some work can't use all nodes, the
  guarantees may be scaled down instead, but then nobody gets more than its own.
"""

import argparse
import random
import sys
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from benchmarks.timeline import Timeline
from py_scheduler.model.pods import State
from py_scheduler.model.settings import FairShareSettings, GangSettings, Settings
from tests.support.scenario import Scenario, node, record
from tests.support.teams import MODEL, fair_queue, gang, lone, quota

HOUR, GRACE = 3600, 30
# A root may have its first turn hours late, when a reservation lapses. So a case goes on until it has been quiet.
LEAST_TIME, QUIET, LAST_EVICTION = 6 * HOUR, 2 * HOUR, 24 * HOUR
ANY = ""
TAINT = {"key": "special", "effect": "NoSchedule"}
NODE_CPUS = 4


@dataclass(eq=False)
class Team:
    name: str
    parent: "Team | None"
    min_runtime: int
    guaranteed: dict = field(default_factory=dict)  # by model
    limits: dict = field(default_factory=dict)

    @property
    def path(self):
        return [self, *(self.parent.path if self.parent else [])]


@dataclass(eq=False)
class Work:
    name: str
    team: Team
    gpus: int
    priority: int
    model: str
    need: int | None  # None for a lone pod
    size: int
    whole: bool
    cpus: int = 0
    tolerant: bool = False
    ended: bool = False


class Case(Timeline):
    def __init__(self, seed, *, hindrances=False):
        rng = self.rng = random.Random(f"sharing/{seed}")
        reserving = GangSettings(reserve_after_seconds=rng.choice([0, 120]))
        super().__init__(Scenario(Settings(gang=reserving, fair_share=FairShareSettings(half_life_seconds=0))))
        models = rng.choice(["x", "xy", "xy"])
        self.nodes = {f"n{i}": (rng.choice([4, 8]), rng.choice(models)) for i in range(rng.randint(2, 6))}
        self.tainted = {name for name in self.nodes if hindrances and rng.random() < 0.25}
        for name, (gpus, model) in self.nodes.items():
            taints = [TAINT] * (name in self.tainted)
            self.run.put(node(name, cpu=NODE_CPUS, gpu=gpus, labels={MODEL: model}, taints=taints))
        self.teams, self.counts, self.end = [], Counter(), LEAST_TIME
        leaves = self._grow(None, sum(gpus for gpus, _ in self.nodes.values()), models)
        self.pods = {}  # the work and the record of each pod, by UID
        for number in range(rng.randint(4, 16)):
            need = rng.choice([None, None, 1, 2, 3, 4])
            whole = bool(need) and rng.random() < 0.5
            size = (need or 1) + (rng.choice([0, 0, 1, 3]) if need and not whole else 0)
            shape = rng.choice([1, 1, 2, 4, 8]), rng.choice([0, 0, 1, 2]), rng.choice([ANY, ANY, *models])
            work = Work(f"w{number}", rng.choice(leaves), *shape, need, size, whole)
            if hindrances:
                work.gpus *= rng.random() < 0.7
                work.cpus, work.tolerant = rng.choice([0, 1, 1] if work.gpus else [1, 2, 4]), rng.random() < 0.2
            self._at(arrival := rng.choice([0, rng.randrange(HOUR)]), partial(self._arrive, work))
            if rng.random() < 0.25:
                self._at(rng.randint(arrival + 1, HOUR), partial(self._end, work))

    def _grow(self, parent, left, models):
        rng, leaves = self.rng, []
        for _ in range(rng.randint(2, 3)):
            team = Team(f"q{len(self.teams)}", parent, rng.choice([0, 60, 600]))
            self.teams.append(team)
            team.guaranteed[ANY] = rng.choice([0, rng.randint(0, left)])
            left -= team.guaranteed[ANY]
            if rng.random() < 0.3:
                team.limits[ANY] = team.guaranteed[ANY] + rng.randint(0, 12)
            if rng.random() < 0.3:
                team.limits[rng.choice(models)] = rng.randint(0, 10)
            if rng.random() < 0.15 and not team.limits:
                team.guaranteed[rng.choice(models)] = rng.randint(0, team.guaranteed[ANY])
            named = sorted({*team.guaranteed, *team.limits})
            quotas = [quota(team.guaranteed.get(each), team.limits.get(each), model=each or None) for each in named]
            fields = {"parent": parent and parent.name, "weight": rng.choice([1, 1, 2, 3])}
            self.run.put(fair_queue(team.name, quotas=quotas, minRuntimeSeconds=team.min_runtime, **fields))
            branches = len(team.path) < 3 and rng.random() < 0.25
            leaves += self._grow(team, team.guaranteed[ANY], models) if branches else [team]
        return leaves

    def play(self):
        """Returns how often each thing was seen, or raises AssertionError."""
        run = self.run
        end = 0
        while end < self.end:
            self._play_until(end := self.end)
        self._check_entitlements()
        if not run.scheduler.holds.by_root:
            self._check_nothing_idles()
        return self.counts

    def _put(self, work, pod):
        self.pods[pod.uid] = work, pod
        self.run.world.put(pod)

    def _arrive(self, work):
        fields = {"gpu": work.gpus, "cpu": work.cpus, "priority": work.priority, "created": self.run.now}
        fields |= {"tolerations": [TAINT]} if work.tolerant else {}
        fields |= {"nodeSelector": {MODEL: work.model}} if work.model else {}
        if work.need:
            made, *pods = gang(work.team.name, work.name, work.need, work.size, whole=work.whole, **fields)
            self.run.put(made)
        else:
            pods = lone(work.team.name, 1, work.name, **fields)
        for manifest in pods:
            self._put(work, record(manifest))

    def _end(self, work):
        work.ended = True
        for uid in [uid for uid, (owner, _) in self.pods.items() if owner is work]:
            del self.pods[uid]
            self.run.world.delete("Pod", uid)

    def _recreate(self, work, old):
        self.pods.pop(old.uid, None)
        self.run.world.delete("Pod", old.uid)
        if not work.ended:
            fresh = {"state": State.PENDING, "node": None, "started": None, "deleted": None, "created": self.run.now}
            self._put(work, replace(old, uid=f"{old.name}/{next(self._serial)}", **fresh))

    def _use(self, team, model, states=(State.BOUND, State.TERMINATING)):
        inside = ((work, pod) for work, pod in self.pods.values() if team in work.team.path and pod.state in states)
        return sum(work.gpus for work, pod in inside if model in (ANY, self.nodes[pod.node][1]))

    def _bind(self, plan):
        for pod, on, _ in plan.placements:
            self._put(work := self.pods[pod.uid][0], replace(pod, state=State.BOUND, node=on, started=self.run.now))
        self.run.scheduler.bind_finished(plan, (), {}, self.run.now)
        for team in work.team.path:
            for model, limit in team.limits.items():
                self.counts["limits checked"] += 1
                assert self._use(team, model) <= limit, f"{team.name} has passed a limit"

    def _entitled(self, team):
        shares = self.run.scheduler.policy.shares
        entitled = shares.hierarchy.accounts[team.name].entitled
        return {key.model: entitled.get(key, 0) for key in shares.stock}

    def _borrowers(self, team):
        """The start of its unit, for the UID of each pod that borrows or has no GPU."""
        units, entitled, protected, found = [], self._entitled(team), Counter(), {}
        running = [(work, pod) for work, pod in self.pods.values() if work.team is team and pod.state is State.BOUND]
        for work in dict.fromkeys(work for work, _ in running):
            pods = sorted((pod for owner, pod in running if owner is work), key=lambda pod: (pod.started, pod.name))
            for surplus, unit in [(False, pods[: work.need]), *((True, [pod]) for pod in pods[work.need or 1 :])]:
                units.append((-work.priority, unit[0].started, surplus, unit[0].name, work, unit))
        for _, start, _, _, work, unit in sorted(units, key=lambda each: each[:4]):
            takes = Counter(model for pod in unit for model in [ANY, self.nodes[pod.node][1]] * work.gpus)
            over = [model for model in takes if model in entitled and protected[model] + takes[model] > entitled[model]]
            found |= {pod.uid: start for pod in unit if over or not work.gpus}
            protected += Counter({ANY: takes[ANY] * (ANY not in over)}) if over else takes
        return found

    def _evict(self, eviction):
        now, root = self.run.now, self.pods[eviction.nominations[0].pod.uid][0]
        if eviction.victims:
            assert now < LAST_EVICTION, "evictions don't end"
            self.end = max(self.end, now + QUIET)
        victims = [self.pods[pod.uid] for pod in eviction.victims]
        for work, pod in victims:
            self.counts["preempted" if work.team is root.team else "reclaimed"] += 1
            if work.team is root.team:
                assert work.priority < root.priority, f"{pod.name} has no lower priority"
                assert root.gpus or pod.uid in self._borrowers(work.team), f"{pod.name} is protected"
            else:
                borrowers = self._borrowers(work.team)
                assert pod.uid in borrowers, f"{pod.name} is protected"
                assert borrowers[pod.uid] + work.team.min_runtime <= now, f"{pod.name} is too young"
        for work, pod in victims:
            self._put(work, gone := replace(pod, state=State.TERMINATING, deleted=now + GRACE))
            self._at(now + GRACE, partial(self._recreate, work, gone))
        if any(work.team is not root.team for work, _ in victims):
            after = self._use(root.team, ANY, [State.BOUND]) + root.gpus * len(eviction.nominations)
            assert after <= self._entitled(root.team)[ANY], f"{root.name} reclaims beyond its entitlement"
            if any(work.team is not root.team and not work.gpus for work, _ in victims):
                self.counts["reclaimed without GPUs"] += 1
                assert after <= root.team.guaranteed[ANY], f"{root.name} reclaims beyond its guarantee"

    def _check_entitlements(self):
        total = sum(gpus for gpus, _ in self.nodes.values())
        for parent in [None, *self.teams]:
            shares = [self._entitled(team)[ANY] for team in self.teams if team.parent is parent]
            assert sum(shares) <= (self._entitled(parent)[ANY] if parent else total), "more is given than there is"
        confined = self.tainted or any(work.model for work, _ in self.pods.values())
        tops = [team for team in self.teams if team.parent is None]
        if confined and all(self._entitled(team)[ANY] <= team.guaranteed[ANY] for team in tops):
            return
        for team in self.teams:
            if self.run.scheduler.policy.shares.hierarchy.accounts[team.name].overcommitted is None:
                sure = min(self._use(team, ANY), *(each.guaranteed[ANY] for each in team.path))
                assert self._entitled(team)[ANY] >= sure, f"{team.name} is short of its guarantee"

    def _check_nothing_idles(self):
        free = Counter({name: gpus for name, (gpus, _) in self.nodes.items()})
        free_cpus = Counter(dict.fromkeys(self.nodes, NODE_CPUS))
        for work, pod in self.pods.values():
            free[pod.node] -= work.gpus
            free_cpus[pod.node] -= work.cpus
        for work in dict.fromkeys(work for work, pod in self.pods.values() if pod.state is State.PENDING):
            self.counts["waiting at rest"] += 1

            def within(model, places, work=work):
                left = (team.limits[model] - self._use(team, model) for team in work.team.path if model in team.limits)
                return min([places, *(amount // work.gpus for amount in left if work.gpus)])

            places = Counter()
            for name, (_, model) in self.nodes.items():
                if work.model in (ANY, model) and (work.tolerant or name not in self.tainted):
                    asked = (free[name], work.gpus), (free_cpus[name], work.cpus)
                    places[model] += min(left // amount for left, amount in asked if amount)
            bound = sum(owner is work and pod.state is State.BOUND for owner, pod in self.pods.values())
            fits = within(ANY, sum(within(model, count) for model, count in places.items()))
            assert fits < max(1, (work.need or 1) - bound), f"{work.name} waits beside free room"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--first-seed", type=int, default=100_000)
    args = parser.parse_args()
    counts = Counter()
    for seed in range(args.first_seed, args.first_seed + args.cases):
        try:
            counts += Case(seed, hindrances=seed % 2 == 1).play()
        except AssertionError as error:
            counts["violations"] += 1
            print(f"seed {seed}: {error}", flush=True)
    print(f"{args.cases} cases: {dict(counts)}")
    return int(bool(counts["violations"]))


if __name__ == "__main__":
    sys.exit(main())
