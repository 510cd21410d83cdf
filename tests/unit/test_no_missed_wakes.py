"""Whenever the engine rests, no waiting root could be bound or could evict, and no reservation goes unclaimed."""

import random
from collections import Counter
from dataclasses import replace

import msgspec

from benchmarks.decisions.play import Player
from py_scheduler.engine.attempt import Attempt
from py_scheduler.engine.pace import OFFLINE
from py_scheduler.engine.policy import Policy
from py_scheduler.engine.queue import Park, Queue
from py_scheduler.engine.roots import root_at
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.model import keys
from py_scheduler.plugins.registry import build_rules
from tests.support.scenario import affinity

# With no refreshes, so that they can't make up for a wake that was missed.
PACE = replace(OFFLINE, refresh_share=1e-12, refresh_burst=-1, rest_factor=0)


def spread(key, app):
    selector = {"matchLabels": {"app": app}}
    return [{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]


RULES = [
    {"affinity": affinity("podAffinity", keys.RACK, app="a")},
    {"affinity": affinity("podAffinity", keys.HOSTNAME, app="b")},
    {"affinity": affinity("podAntiAffinity", keys.RACK, app="b")},
    {"topologySpreadConstraints": spread(keys.RACK, "a")},
    {"nodeSelector": {keys.RACK: "r1"}},
    *[{}] * 7,
]


class Prober(Player):
    def __init__(self, seed):
        self.probed = Counter()
        super().__init__(seed)

    def restart(self):
        self.scheduler = Scheduler(self.settings, build_rules(self.settings), PACE)
        for found in self.objects.values():
            self.scheduler.world.put(found)

    def create(self, manifest):
        if manifest["kind"] == "Pod":
            workload = manifest["metadata"]["name"].partition("-")[0]
            manifest["spec"] |= random.Random(f"{self.seed}/{workload}").choice(RULES)
        super().create(manifest)

    def suffer(self, mishap, dice):
        if mishap == "none" and dice < 0.4:
            nodes = [found for ref, found in self.objects.items() if ref.kind == "Node"]
            hit = nodes[int(dice * 1000) % len(nodes)]
            if dice < 0.2:
                self.scheduler.world.delete("Node", hit.uid)
                self.run_until(self.now)
            self.put(msgspec.structs.replace(hit, labels=hit.labels | {keys.RACK: f"r{int(dice * 100) % 3}"}))
        super().suffer(mishap, dice)
        self.run_until(self.now)
        self.probe()

    def probe(self):
        scheduler = self.scheduler
        context = replace(scheduler._attempter.context, queue=Queue(Policy(), PACE, lambda key: None))
        for ref in scheduler.view().verdicts:
            root = root_at(ref, scheduler.world)
            if root.blocked:
                continue
            outcome = Attempt(
                context,
                root,
                cluster=scheduler.world.cluster,
                rules=scheduler.rules[root.scheduler],
                state=scheduler._states[ref],
                shared=scheduler._states.shared,
                held_against=scheduler.holds.arrange(root, self.now),
                now=self.now,
            ).decide()
            assert isinstance(outcome.action, Park), f"seed {self.seed}: {ref} sleeps through {outcome.action}"
            assert outcome.hold is None or ref in scheduler.holds.by_root, f"seed {self.seed}: {ref} could reserve"
            self.probed["by room" if outcome.awaited and outcome.awaited.room else "otherwise"] += 1


def test_no_root_sleeps_through_a_change_that_helps_it():
    probed = Counter()
    for seed in range(25):
        prober = Prober(seed)
        prober.play()
        probed += prober.probed
    assert probed["by room"] > 500
    assert probed["otherwise"] > 500
