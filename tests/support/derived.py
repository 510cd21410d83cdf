"""Scenarios in which groups are derived as the operator would derive them."""

from msgspec.structs import replace

from py_scheduler.engine.derive_offline import derive_offline
from py_scheduler.engine.groups.review import review
from py_scheduler.model.groups import COMPOSITE, LEAF, Group
from tests.support.scenario import NAMESPACE, Scenario, flatten, pod


class Derived(Scenario):
    def put(self, *items):
        return super().put(
            [each | {"metadata": each["metadata"] | {"namespace": NAMESPACE}} for each in flatten(items)]
        )

    def derive(self):
        self.notes = [note.reason for _, note in derive_offline(self.world)]
        return self.run()

    @property
    def groups(self):
        """By name, without the digest."""
        objects = self.world.cluster.objects
        return {each.ref.name[:-9]: each for kind in (COMPOSITE, LEAF) for each in objects.all(kind, Group)}

    @property
    def minimums(self):
        return {name: each.minimum if each.gang else "basic" for name, each in self.groups.items()}

    def store_statuses(self):
        for found, status, _ in self.changed_groups():
            self.world.put(replace(found, status=status))
        return self

    def reviews(self):
        forest = self.world.forest
        return [review(forest, root) for root in forest.derived.asked.keys() | forest.derived.existing.keys()]


def derive(*items):
    return Derived().put(*items).derive()


def owned(count, kind="Job", name="train", first=0, **fields):
    return [pod(f"{name}-{index}", owner=(kind, name), **fields) for index in range(first, first + count)]


def with_uid(owner):
    return owner | {"metadata": owner["metadata"] | {"uid": "uid-1"}}
