"""A crowded cluster of any size that keeps account of every step. Tests read its ticks, and benchmarks its CPU."""

import time
from collections import Counter

from msgspec.structs import replace

from py_scheduler.engine import work
from py_scheduler.engine.decisions import Bind, Evict, Wait
from py_scheduler.engine.offline import carry_out
from py_scheduler.model.pods import State
from tests.support.scenario import NAMESPACE, Scenario, group, node, pod, record

PODS_EACH = 30  # of one CPU, on nodes that have two more. The first on each node also has all its GPUs.
ZONES = 5
NODES_PER_RACK = 20


def copy(template, name, on, **fields):
    namespace = fields.get("namespace", NAMESPACE)
    return replace(template, uid=f"Pod/{namespace}/{name}", name=name, node=on, **fields)


def fill(scenario, each, own=lambda node, slot: {}, **fields):
    """Puts `each` pods on every node. `own` gives a pod's own record fields, from its node's number and its slot."""
    template = record(pod("template", on="somewhere", **fields))
    for number, name in enumerate(list(scenario.world.cluster.nodes)):
        for slot in range(each):
            scenario.world.put(copy(template, f"{name}-{slot}", name, **own(number, slot)))
    return scenario


def ticks(action):
    with work.allowance() as meter:
        action()
    return meter.spent


def copies(template, names):
    """Records of pods that differ only in their names. Decoding each would take far longer."""
    first = record(template)
    return (copy(first, name, None) for name in names)


def machine(index, **fields):
    place = {"zone": f"z{index % ZONES}", "rack": f"r{index // NODES_PER_RACK}"}
    return node(f"n{index}", cpu=PODS_EACH + 2, memory="512Gi", gpu=8, **place, **fields)


class Crowded(Scenario):
    """Its clock moves on by the work that is done, so that rests and rations last as they would on a cluster."""

    def __init__(self, node_count, *, priorities=1, gangs_of=0, pods_each=PODS_EACH, by_cpu=False, **scenario):
        """`gangs_of` puts the running pods in gangs of that size. `by_cpu` moves the clock by CPU time."""
        super().__init__(**scenario)
        self.node_count, self._by_cpu = node_count, by_cpu
        self.put(machine(index) for index in range(node_count))
        for turn in range(pods_each):
            template = record(pod("running", gpu=0 if turn else 8, labels={"app": f"service-{turn}"}, on="n0"))
            for index in range(node_count):
                name, fields = f"running-{turn}-{index}", {"priority": (turn * 7 + index) % priorities}
                if gangs_of:
                    if index % gangs_of == 0:
                        gang = f"gang-{turn}-{index}"
                        labels = template.labels | record(pod("member", group=gang)).labels
                        self.put(group(gang, min(gangs_of, node_count - index)))
                    fields["labels"] = labels
                self.world.put(copy(template, name, f"n{index}", **fields))
        self.open_account()
        self.add(copies(pod("first"), ["first"])).work().delete("Pod", "first").work().open_account()

    def open_account(self):
        self.cpu = self.ticks = self.longest_cpu = self.longest_ticks = 0.0
        self.counts = Counter()  # of binds, evictions and waits
        self.waited = 0.0  # the longest that a plain pod has waited for its decision
        self._plain = {}  # when each that still waits was created
        return self

    def add(self, records):
        for each in records:
            self.world.put(each)
        return self

    def plain_pod(self):
        """Creates a pod that fits, and notes how long it waits. It is deleted once it is decided."""
        name = f"plain-{self.now}"
        self._plain[name] = self.now
        return self.put(pod(name, cpu=0, memory="1Mi", created=self.now))

    def work(self, seconds=0.0, *, until=lambda: False):
        """Steps for so many seconds, and then for as long as there is work that is due."""
        end = self.now + seconds
        while not until():
            if not self._step():
                if self.scheduler.alarm > max(end, self.now):
                    self.now = max(end, self.now)
                    break
                self.now = max(self.now, self.scheduler.alarm)
        return self

    def live(self, seconds, each_second=lambda: None, *, until=lambda: False):
        """Calls `each_second` and creates a plain pod once a second, however busy the engine is."""
        for _ in range(seconds):
            if until():
                break
            end = self.now + 1
            each_second()
            self.plain_pod().work(1, until=lambda end=end: self.now >= end)
        return self.work(60, until=lambda: not self._plain)

    def _step(self):
        began = time.process_time()
        with work.allowance() as meter:
            decision = self.scheduler.step(self.now)
        cpu = time.process_time() - began
        self.cpu, self.longest_cpu = self.cpu + cpu, max(self.longest_cpu, cpu)
        self.ticks, self.longest_ticks = self.ticks + meter.spent, max(self.longest_ticks, meter.spent)
        self.now += cpu if self._by_cpu else meter.spent / work.TICKS_PER_SECOND
        if decision is not None:
            self._carry_out(decision)
        return decision is not None

    def _carry_out(self, decision):
        carry_out(self.scheduler, decision, self.now)
        if decision.root.name in self._plain:
            assert isinstance(decision, Bind) or "anti-affinity" in decision.verdict.message, decision.verdict.message
            self.waited = max(self.waited, self.now - self._plain.pop(decision.root.name))
            self.delete("Pod", decision.root.name)
        elif isinstance(decision, Wait):
            if decision.verdict.error:
                raise decision.verdict.error
            self.counts["waits"] += 1
            self.reasons[decision.pods[0].name] = decision.verdict.message
        elif isinstance(decision, Bind):
            self.counts["bound"] += len(decision.placements)
        elif isinstance(decision, Evict):
            self.counts["evicted"] += len(decision.victims)

    def end(self, name):
        """A running pod finishes."""
        self.world.put(replace(self.pod(name), state=State.SUCCEEDED))
        return self.delete("Pod", name)
