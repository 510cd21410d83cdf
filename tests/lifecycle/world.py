"""What moves act on."""

import itertools
from contextlib import contextmanager

from py_scheduler.kube.api import ApiError
from tests.lifecycle.observer.objects import has_condition

NODES, CPUS = 4, 3


class World:
    def __init__(self, cluster, recorder, operator, options):
        self.cluster = cluster
        self.recorder = recorder
        self.operator = operator
        self.options = options
        self.workloads = {}  # by name
        self.unattended = None  # while the operator starts: how many more moves are made without waiting for it
        self._serials = itertools.count()

    @property
    def state(self):
        return self.recorder.state

    def new_name(self, prefix):
        return f"{prefix}{next(self._serials)}"

    def is_over(self, workload):
        job = workload.kind == "Job" and self.state.find("Job", workload.name)
        return bool(job) and has_condition(job, "Complete", "Failed")

    def pick(self, rng, suits=lambda _: True):
        """A workload that has not run to its end, or None."""
        return one_of(rng, [each for each in self.workloads.values() if suits(each) and not self.is_over(each)])


def one_of(rng, items):
    return rng.choice(items) if items else None


@contextmanager
def unless_gone():
    """Controllers and the operator delete pods too, so one that was just seen may be gone."""
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise
