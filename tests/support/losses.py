"""Gangs that run, lose members and get them back, for tests with no server."""

from msgspec.structs import replace

from py_scheduler.model import keys
from py_scheduler.model.pods import State
from py_scheduler.model.settings import GangSettings, Settings
from tests.support import owners
from tests.support.derived import Derived, owned
from tests.support.scenario import NAMESPACE, node, pod, record, timestamp


class Life(Derived):
    def __init__(self, *items, **gang):
        super().__init__(Settings(gang=GangSettings(**gang)))
        self.put(*items).derive()

    def add(self, *items):
        return self.put(*items).derive()

    def delete(self, kind, *names):
        for name in names:
            self.world.delete(kind, f"{kind}/{NAMESPACE}/{name}")
        return self

    def crash(self, *names):
        return self.turn(State.FAILED, *names).run(0.1)

    @property
    def held(self):
        """The nodes on which room is held for vacancies, once for each."""
        holds = self.scheduler.holds.by_root.values()
        return sorted(each.node for hold in holds if hold.vacant for each in hold.placements)

    def incidents(self):
        assert not self.scheduler.chronicle.failures
        return [(each.what.value, f"{each.about.kind}/{each.about.name}") for each in self.scheduler.chronicle.take()]

    def store_statuses(self):
        """With the times that the operator adds."""
        for found, status, _ in self.changed_groups():
            old = {each.type: each for each in found.status.conditions}
            conditions = tuple(
                replace(each, last_transition_time=old[each.type].last_transition_time)
                if each.type in old and old[each.type].status == each.status
                else replace(each, last_transition_time=timestamp(self.now))
                for each in status.conditions
            )
            self.world.put(replace(found, status=replace(status, conditions=conditions)))
        return self

    def restarted(self):
        """A new process, which sees only what the API server has. It has yet to take its first step."""
        other = Derived.__new__(type(self))
        Derived.__init__(other, self.scheduler.settings)
        other.now, objects = self.now, self.world.cluster.objects
        stored = [found for kind in list(objects.revision) for found in objects.all(kind, object)]
        for found in (*self.world.cluster.nodes.values(), *stored, *map(self.world.shown, self.world.pods)):
            other.world.put(found)
        return other

    def edit(self, manifest, **spec):
        metadata = manifest["metadata"] | {"namespace": NAMESPACE}
        self.world.put(record(manifest | {"metadata": metadata, "spec": manifest["spec"] | spec}))
        return self.derive()


def racks(**sizes):
    return [node(f"{rack}{index}", cpu=1, rack=rack) for rack, size in sizes.items() for index in range(size)]


def gang_job(size, name="train", *, recover_after=None, spec=None, **wishes):
    """A Job and its pods."""
    marks = owners.wishes(gang="true", **wishes) | ({keys.RECOVER_AFTER: recover_after} if recover_after else {})
    spec = {"backoffLimit": 100, **(spec or {})}
    return [owners.job(name, size, marks, **spec), *owned(size, name=name)]


def rivals(count, **fields):
    return [pod(f"rival-{index}", **fields) for index in range(count)]
