"""Plays histories to whichever engine is on the path, and prints each one's decisions and statuses as a JSON line.

Victims take a while to go, some binds and evictions are refused, and a restart keeps only what the API server would.
The other engine may be the first release's, so the few calls that have changed since are made either way.
"""

import json
import random
import sys

import msgspec
from msgspec.structs import replace

from benchmarks.decisions.history import draw
from py_scheduler.engine.decisions import Bind, Evict, Wait
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.model import keys
from py_scheduler.model.meta import Condition, Ref
from py_scheduler.model.plans import PlanMark
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.settings import GangSettings, Settings
from py_scheduler.model.storage import CLAIM
from py_scheduler.plugins.registry import build_rules
from tests.support.scenario import NAMESPACE, record, timestamp
from tests.support.storage import claim, volume

MOST_DECISIONS = 500  # between two ticks


class Player:
    def __init__(self, seed):
        self.seed = seed
        self.rng = random.Random(f"{seed}/server")
        gang = GangSettings(max_reservations=self.rng.choice((1, 1, 2)), preempt_foreign_pods=self.rng.random() < 0.3)
        self.settings = Settings(gang=gang)
        self.objects, self.denied_until, self.trace = {}, {}, []
        self.now = 0.0
        self.restart()

    def play(self):
        for tick in draw(self.seed):
            self.run_until(tick.now)
            for manifest in tick.arrivals:
                self.create(manifest)
            self.suffer(tick.mishap, tick.dice)
        self.run_until(self.now + 300)
        return self.trace

    def restart(self):
        self.scheduler = Scheduler(self.settings, build_rules(self.settings))
        for found in self.objects.values():
            self.scheduler.world.put(found)

    def create(self, manifest):
        self.put(record(manifest))

    def put(self, found):
        self.objects[found.ref] = found
        self.scheduler.world.put(found)

    def pods(self, *states):
        return [found for found in self.objects.values() if isinstance(found, Pod) and found.state in states]

    def delete(self, found):
        self.scheduler.world.delete("Pod", self.objects.pop(found.ref).uid)

    def suffer(self, mishap, dice):
        if mishap == "restart":
            self.restart()
        elif mishap == "cordon":
            nodes = [found for ref, found in self.objects.items() if ref.kind == "Node"]
            hit = nodes[int(dice * len(nodes))]
            self.put(replace(hit, unschedulable=not hit.unschedulable))
        elif mishap != "none" and (pods := self.pods(State.PENDING if mishap == "delete" else State.BOUND)):
            hit = pods[int(dice * len(pods))]
            if mishap == "delete":
                self.delete(hit)
            elif mishap == "fail":
                self.put(replace(hit, state=State.FAILED))
            else:
                for each in pods:
                    if each.name.partition("-")[0] == hit.name.partition("-")[0]:
                        self.put(replace(each, state=State.SUCCEEDED))

    def run_until(self, end):
        for _ in range(MOST_DECISIONS):
            if (decision := self.scheduler.step(self.now)) is not None:
                {Wait: self.wait, Bind: self.bind, Evict: self.evict}[type(decision)](decision)
                continue
            self.write_statuses()
            leaving = self.pods(State.TERMINATING)
            due = min([self.scheduler.alarm, *(each.deleted for each in leaving)])
            if due > end:
                break
            self.now = max(self.now, due)
            for each in leaving:
                if each.deleted <= self.now:
                    self.delete(each)
        self.now = end

    def note(self, *words):
        self.trace.append(" ".join(map(str, (f"{self.now:.3f}", *words))))

    def wait(self, wait):
        if wait.verdict.error:
            raise wait.verdict.error
        self.note("wait", wait.root, wait.verdict.reason.value, wait.verdict.message)
        for each in wait.pods:
            self.put(replace(self.objects[each.ref], nominated=self.scheduler.holds.nomination(each.uid)))

    def bind(self, plan):
        chosen = self.volumes(plan)
        self.note("bind", plan.root, [_where(stage) for stage in plan.stages], _where(plan.surplus), chosen)
        placements = plan.placements
        if self.rng.random() < 0.15:
            self.denied_until[self.rng.choice(placements).pod.uid] = self.now + self.rng.choice((1, 1, 100))
        denied = (at for at, each in enumerate(placements) if self.now < self.denied_until.get(each.pod.uid, 0))
        done = next(denied, len(placements))
        marks = _plan_marks(plan, self.now)
        for each in placements[:done]:
            for mount in each.pod.shape.volumes:
                self.bind_claim(name := mount.claim_name(each.pod.name), chosen.get(name), each.node)
            changes = {"state": State.BOUND, "node": each.node, "started": self.now, "nominated": None}
            self.put(replace(each.pod, **changes, annotations=each.pod.annotations | marks.get(each.pod.uid, {})))
        unbound = [each.pod.uid for each in placements[done:]]
        report = getattr(self.scheduler, "bind_finished", None) or self.scheduler.settle
        report(plan, unbound, dict.fromkeys(unbound[:1], "denied"), self.now)

    def volumes(self, plan):
        """The volume for each claim that needs one, or None if it is to be provisioned."""
        if hasattr(plan.placements[0], "grants"):
            return {grant.claim.name: grant.volume for each in plan.placements for grant in each.grants}
        from py_scheduler.plugins.storage.choices import Choices

        names = [mount.claim_name(each.pod.name) for each in plan.placements for mount in each.pod.shape.volumes]
        choices = self.scheduler.world.cluster.index(Choices)
        return {name: found.volume for name in names if (found := choices.of(Ref(CLAIM, NAMESPACE, name)))}

    def bind_claim(self, name, volume_name, node):
        if not self.objects[Ref(CLAIM, NAMESPACE, name)].bound:
            target = {"namespace": NAMESPACE, "name": name}
            self.create(volume(volume_name or name, size=2, on=[node], claimRef=target))
            self.create(claim(name, volumeName=volume_name or name))

    def evict(self, eviction):
        victims = sorted(each.name for each in eviction.victims)
        self.note("evict", eviction.root, eviction.cause.value, _where(eviction.nominations), victims, eviction.message)
        if eviction.victims and self.rng.random() < 0.1:
            uids = sorted(each.uid for each in eviction.victims)
            report = getattr(self.scheduler, "eviction_refused", None) or self.scheduler.spare
            report(eviction, uids, uids[:1], "denied", self.now)
            return
        for each in eviction.nominations:
            self.put(replace(self.objects[each.pod.ref], nominated=each.node))
        mark = Condition("DisruptionTarget", "True", eviction.cause.value, eviction.message, timestamp(self.now))
        annotations = eviction.annotations(timestamp(self.now)) if hasattr(eviction, "annotations") else {}
        gone = self.now + self.rng.choice((0, 3, 30, 200))
        for victim in eviction.victims:
            found = self.objects[victim.ref]
            changes = {"disruption": mark, "annotations": found.annotations | annotations}
            self.put(replace(found, state=State.TERMINATING, deleted=gone, **changes))

    def write_statuses(self):
        scheduler = self.scheduler
        if hasattr(scheduler, "view"):
            statuses = [(each.group, each.status) for each in scheduler.view(scheduler.take_changed()).groups.values()]
        else:
            statuses = list(scheduler.statuses())
        for group, status in statuses:
            stored = {(each.type, each.status): each.last_transition_time for each in group.status.conditions}
            conditions = (
                replace(each, last_transition_time=stored.get((each.type, each.status), timestamp(self.now)))
                for each in status.conditions
            )
            if (status := replace(status, conditions=tuple(conditions))) != group.status:
                self.note("status", group.ref, msgspec.json.encode(status).decode())
                self.put(replace(group, status=status))


def _where(placements):
    return {each.pod.name: each.node for each in placements}


def _plan_marks(plan, now):
    marks = {}
    for stage in plan.stages if plan.root.kind != "Pod" else ():
        uids = [each.pod.uid for each in stage]
        for uid, following in zip(uids, uids[1:] + uids[:1], strict=True):
            marks[uid] = {keys.PLAN: str(PlanMark(f"{uids[0]}@{now}", len(uids), now, following))}
    return marks


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        print(json.dumps(Player(seed).play()))
