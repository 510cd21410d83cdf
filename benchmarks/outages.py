"""The trace replay on a cluster where members crash and nodes fail.

Each job is a Job that makes progress only while all its pods run, and loses none in a failure. A gang that fits in a
rack requires one. The times are Kubernetes' defaults.
"""

import heapq
import itertools
import math
import random
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from py_scheduler.engine.decisions import Bind, Evict, Wait
from py_scheduler.model import keys
from py_scheduler.model.backoff import backoff
from py_scheduler.model.nodes import UNREACHABLE, Taint
from py_scheduler.model.pods import State
from tests.support import owners
from tests.support.scenario import GPU, NAMESPACE, Scenario, group, node, pod, record

NODE_GPUS, RACK_NODES = 8, 16
HOUR, DAY = 3600, 86_400
TAINTED_AFTER, DELETED_AFTER, GRACE = 50, 350, 30
FIRST_BACKOFF, LONGEST_BACKOFF = 10, 600
SILENT = (Taint(UNREACHABLE, "NoSchedule"), Taint(UNREACHABLE, "NoExecute"))


@dataclass(frozen=True)
class Odds:
    crash_days: float = 7  # the mean time that a pod runs before it crashes
    node_days: float = 150  # and that a node does before it fails
    repair_hours: float = 24


@dataclass(eq=False)
class Running:
    name: str
    left: float  # seconds of work
    parts: list[int]  # the GPUs of each pod
    objects: list = field(default_factory=list)
    pods: dict = field(default_factory=dict)  # those that count as live for the Job controller: their ranks, by UID
    created: int = 0  # pods, ever
    failures: int = 0
    state: str = "waiting"  # or whole, short or done
    gpus: int = 0  # that its pods use on nodes which work
    since: float = 0.0
    spell: int = 0  # tells one stretch of progress from the next


class Outages:
    """`totals` are counted from the first arrival to the last, and in GPU-hours unless they count events."""

    def __init__(self, jobs, node_count, settings, odds, seed):
        racks = [node(f"n{i}", cpu=96, gpu=NODE_GPUS, rack=f"r{i // RACK_NODES}") for i in range(node_count)]
        self.scenario = Scenario(settings).put(racks)
        self.world, self.odds, self.seed = self.scenario.world, odds, seed
        self.now, self.end = jobs[0].arrival, jobs[-1].arrival
        self.events, self.serial = [], itertools.count()
        self.job_of, self.dead = {}, set()
        self.totals = Counter()
        for number, job in enumerate(jobs):
            self.after(job.arrival - self.now, self.submit, number, job)
        for name in self.world.cluster.nodes:
            self.await_failure(name, random.Random(f"{seed}/{name}"))

    def after(self, seconds, action, *arguments):
        heapq.heappush(self.events, (self.now + seconds, next(self.serial), partial(action, *arguments)))

    def play(self):
        scheduler = self.scenario.scheduler
        while self.now < self.end:
            then, self.now = self.now, min(self.end, self.events[0][0], max(self.now, scheduler.alarm))
            held = (each.pod for hold in scheduler.holds.by_root.values() if hold.vacant for each in hold.placements)
            self.totals["held"] += sum(each.shape.requests[GPU] for each in held) * (self.now - then) / HOUR
            while self.events[0][0] <= self.now:
                heapq.heappop(self.events)[2]()
            self.scenario.now = self.now
            while decision := self.scenario.next():
                self.carry_out(decision)
            for _, error in scheduler.chronicle.failures:
                raise error
        for job in set(self.job_of.values()):
            self.account(job)
        return self.totals

    def carry_out(self, decision):
        if isinstance(decision, Wait) and decision.verdict.error:
            raise decision.verdict.error
        if isinstance(decision, Bind):
            for member, name, _ in decision.placements:
                self.world.put(replace(member, state=State.BOUND, node=name, started=self.now))
                lifetime = random.Random(f"{self.seed}/{member.name}").expovariate(1 / (self.odds.crash_days * DAY))
                self.after(lifetime, self.crash, member.uid)
            self.scenario.scheduler.bind_finished(decision, (), {}, self.now)
            self.account(self.job_of[member.uid])
        elif isinstance(decision, Evict):
            for job in dict.fromkeys(self.job_of[victim.uid] for victim in decision.victims):
                self.suspend_and_resume(job)

    def account(self, job):
        """Books the time since the job last changed, and notes how it stands now."""
        seconds = self.now - job.since
        if job.state == "whole":
            job.left -= seconds
        self.totals["useful" if job.state == "whole" else "short"] += job.gpus * seconds / HOUR
        members = map(self.world.pods.get, job.pods)
        working = [each for each in members if each.state is State.BOUND and each.node not in self.dead]
        job.gpus, job.since, job.spell = sum(each.shape.requests[GPU] for each in working), self.now, job.spell + 1
        job.state = "whole" if len(working) == len(job.parts) else "short" if working else "waiting"
        if job.state == "whole":
            self.after(job.left, self.finish, job, job.spell)

    def submit(self, number, job):
        name = f"job{number:06}"
        parts = [min(NODE_GPUS, job.gpus - start) for start in range(0, job.gpus, NODE_GPUS)]
        owner = owners.job(name, len(parts), backoffLimit=10**6)
        manifests = [owner | {"metadata": {"name": name, "namespace": NAMESPACE}}]
        if parts[1:]:
            manifests.append(group(name, len(parts), topology=keys.RACK if len(parts) <= RACK_NODES else None))
        running = Running(name, job.duration, parts, list(map(record, manifests)), since=self.now)
        for each in running.objects:
            self.world.put(each)
        self.top_up(running)

    def top_up(self, job):
        for rank in sorted(set(range(len(job.parts))) - set(job.pods.values())) if job.state != "done" else ():
            gpus, leaf = job.parts[rank], job.name if job.parts[1:] else None
            job.created += 1
            name = f"{job.name}-{rank}-{job.created}"
            made = record(pod(name, cpu=gpus, gpu=gpus, group=leaf, created=self.now, owner=("Job", job.name)))
            job.pods[made.uid], self.job_of[made.uid] = rank, job
            self.world.put(made)

    def finish(self, job, spell):
        if spell == job.spell:
            self.account(job)
            job.state, job.spell = "done", -1
            for each in job.objects:
                self.world.delete(each.ref.kind, each.uid)
            for uid in job.pods:
                self.world.delete("Pod", uid)
                del self.job_of[uid]

    def lose(self, uid):
        """The Job controller counts the pod as failed, and replaces it after a back-off."""
        job = self.job_of.pop(uid)
        del job.pods[uid]
        job.failures += 1
        self.account(job)
        self.after(backoff(job.failures, FIRST_BACKOFF, LONGEST_BACKOFF), self.top_up_unless_failed, job, job.failures)

    def top_up_unless_failed(self, job, failures):
        if failures == job.failures:
            self.top_up(job)

    def crash(self, uid):
        if uid in self.job_of and self.world.pods[uid].node not in self.dead:
            self.totals["crashes"] += 1
            self.world.put(replace(self.world.pods[uid], state=State.FAILED))
            self.lose(uid)
            self.after(HOUR, self.world.delete, "Pod", uid)

    def suspend_and_resume(self, job):
        self.totals["restarts"] += 1
        for uid in job.pods:
            del self.job_of[uid]
            self.terminate(uid)
        job.pods = {}
        self.account(job)
        self.after(1, self.top_up, job)

    def terminate(self, uid):
        """On a node that is dead, the pod stays until the node is back."""
        member = self.world.shown(uid)
        if member.node is None:
            self.world.delete("Pod", uid)
            return
        self.world.put(replace(member, state=State.TERMINATING, deleted=self.now + GRACE))
        if member.node not in self.dead:
            self.after(GRACE, self.world.delete, "Pod", uid)

    def await_failure(self, name, rng):
        self.after(rng.expovariate(1 / (self.odds.node_days * DAY)), self.fail, name, rng)

    def pods_on(self, name):
        return [uid for uid, each in self.world.cluster.on_node(name).items() if not each.held]

    def fail(self, name, rng):
        self.totals["node failures"] += 1
        self.dead.add(name)
        for job in dict.fromkeys(self.job_of[uid] for uid in self.pods_on(name) if uid in self.job_of):
            self.account(job)
        self.after(TAINTED_AFTER, self.taint, name, SILENT)
        self.after(DELETED_AFTER, self.evict_from, name)
        self.after(max(DELETED_AFTER + 1, self.odds.repair_hours * HOUR), self.repair, name, rng)

    def taint(self, name, taints):
        self.world.put(replace(self.world.cluster.nodes[name], taints=taints))

    def evict_from(self, name):
        for uid in self.pods_on(name):
            if uid in self.job_of:
                self.terminate(uid)
                self.lose(uid)

    def repair(self, name, rng):
        for uid in self.pods_on(name):
            self.world.delete("Pod", uid)
        self.dead.remove(name)
        self.taint(name, ())
        self.await_failure(name, rng)


def replay(jobs, node_count, odds, seed, settings):
    return Outages(jobs, node_count, settings, odds, seed).play()


def report(runs):
    """Takes the totals with holding and recovery off, and then those with them on."""
    print(f"{'':24}" + "".join(f"{name:>22}" for name in runs))
    for totals in runs.values():
        totals["idle"] = totals["short"] + totals["held"]
    rows = {"crashes": "crashes", "node failures": "node failures", "restarts": "gangs restarted"}
    rows |= {
        "short": "GPU-h in short gangs",
        "held": "GPU-h held",
        "idle": "GPU-h idled, in all",
        "useful": "GPU-h useful",
    }
    for key, label in rows.items():
        print(f"{label:24}" + "".join(f"{totals[key]:22,.0f}" for totals in runs.values()))
    off, on = runs.values()
    idle = on["idle"] / off["idle"] if off["idle"] else math.nan
    print(f"\nidled: {idle:.3f} times as much; useful: {on['useful'] / off['useful']:.4f} times as much")
