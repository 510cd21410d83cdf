"""Placement problems as plain data, with a checker that shares no code with the scheduler."""

from collections import Counter
from dataclasses import dataclass, field

from py_scheduler.engine.decisions import Bind, Reason
from py_scheduler.model import keys
from tests.support import scenario

HOST, ZONE, RACK, BLOCK = keys.HOSTNAME, keys.ZONE, keys.RACK, "example.com/block"


@dataclass(eq=False)
class Machine:
    name: str
    size: tuple  # CPUs, GiB, GPUs
    labels: dict


@dataclass(eq=False)
class Member:
    """`avoids` and `joins` are a topology key and an app. `spreads` is a key, over which its app has a skew of 1."""

    size: tuple
    app: str = "none"
    selector: dict = field(default_factory=dict)
    avoids: tuple | None = None
    joins: tuple | None = None
    spreads: str | None = None
    port: int | None = None
    name: str = ""


@dataclass(eq=False)
class Team:
    need: int
    topology: str | None = None
    members: list = field(default_factory=list)
    children: list = field(default_factory=list)
    name: str = ""

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def everyone(self):
        return [member for team in self.walk() for member in team.members]


@dataclass
class Instance:
    machines: list
    root: Team

    def __post_init__(self):
        for number, team in enumerate(self.root.walk()):
            team.name = f"g{number}"
            for index, member in enumerate(team.members):
                member.name = f"{team.name}-{index}"

    def manifests(self, **each):
        """The keywords go to every pod."""
        for machine in self.machines:
            yield scenario.node(machine.name, labels=machine.labels, **amounts(machine.size))
        parents = {child: team.name for team in self.root.walk() for child in team.children}
        for team in self.root.walk():
            kind = "CompositePodGroup" if team.children else "PodGroup"
            yield scenario.group(team.name, team.need, kind=kind, parent=parents.get(team), topology=team.topology)
            yield from (_pod(member, team, **each) for member in team.members)

    def loaded(self):
        return scenario.Scenario().put(list(self.manifests()))

    def first_answer(self):
        """The node of each pod in the first plan, or the reason why there is none."""
        return answer(self.loaded().next())

    def faults(self, placed):
        """The rules that a placement, from pod name to node name, breaks."""
        machines = {machine.name: machine for machine in self.machines}
        on = {member: machines[placed[member.name]] for member in self.root.everyone() if member.name in placed}
        faults = [] if _satisfied(self.root, on) else ["the root is not satisfied"]
        for team in self.root.walk():
            used = [on[member] for member in team.everyone() if member in on]
            if used and not _satisfied(team, on):
                faults.append(f"{team.name} is bound in part")
            values = {machine.labels.get(team.topology) for machine in used}
            if team.topology and (len(values) > 1 or None in values):
                faults.append(f"{team.name} is in {values}")
        load = Counter()
        for member, machine in on.items():
            load.update({(machine, resource): amount for resource, amount in enumerate(member.size)})
            if not member.selector.items() <= machine.labels.items():
                faults.append(f"{member.name} ignores its selector")
            faults += [f"{member.name} is beside {o.name}" for o in on if clash(member, machine, o, on[o])]
            if member.joins:
                key, app = member.joins
                beside = [together(key, machine, on[other]) for other in on if other.app == app]
                if not (all(beside) if member.app == app else any(beside)):
                    faults.append(f"{member.name} has no {app} in its {key}")
            if member.spreads:
                counts = Counter(on[other].labels.get(member.spreads) for other in on if other.app == member.app)
                every = [counts[m.labels[member.spreads]] for m in self.machines if member.spreads in m.labels]
                if member.spreads not in machine.labels or max(every) - min(every) > 1:
                    faults.append(f"{member.name} is skewed")
        return faults + [f"{m.name} is overfull" for (m, resource), amount in load.items() if amount > m.size[resource]]


def answer(decision):
    if isinstance(decision, Bind):
        return {placement.pod.name: placement.node for placement in decision.placements}
    if decision.verdict.reason is Reason.ERROR:
        raise decision.verdict.error
    return decision.verdict.reason


def together(key, one, other):
    return key in one.labels and one.labels[key] == other.labels.get(key)


def clash(member, machine, other, others_machine):
    """Whether `member` may not be where it is because of `other`."""
    if member is other:
        return False
    if member.port and member.port == other.port and machine is others_machine:
        return True
    return bool(member.avoids) and member.avoids[1] == other.app and together(member.avoids[0], machine, others_machine)


def _satisfied(team, on):
    return sum(member in on for member in team.members) + sum(_satisfied(c, on) for c in team.children) >= team.need


def amounts(size):
    return {"cpu": size[0], "memory": size[1] and f"{size[1]}Gi", "gpu": size[2]}


def _pod(member, team, **fields):
    rules = {}
    for kind, term in (("podAntiAffinity", member.avoids), ("podAffinity", member.joins)):
        rules |= scenario.affinity(kind, term[0], app=term[1]) if term else {}
    spread = {"maxSkew": 1, "topologyKey": member.spreads, "whenUnsatisfiable": "DoNotSchedule"}
    spread |= {"labelSelector": {"matchLabels": {"app": member.app}}, "nodeAffinityPolicy": "Ignore"}
    return scenario.pod(
        member.name,
        group=team.name,
        labels={"app": member.app},
        port=member.port,
        nodeSelector=member.selector,
        affinity=rules,
        topologySpreadConstraints=[spread] if member.spreads else [],
        **amounts(member.size),
        **fields,
    )
