"""What the page's long-running process remembers of a cluster."""

from types import FunctionType, ModuleType

import pytest

from py_scheduler.files.inventory import Inventory
from py_scheduler.model.settings import Settings
from py_scheduler.ui import cluster_map, work
from py_scheduler.ui.source import Source
from py_scheduler.whatif.simulation import scheduler_for
from tests.support import scenario, teams
from tests.support.heap import reachable


@pytest.mark.parametrize("queues", [[], [teams.fair_queue("default", 4)]], ids=["without queues", "with a queue"])
def test_nodes_pods_and_groups_that_have_gone_do_not_pile_up(queues):
    source, scheduler = Source(Settings(), "cluster"), scheduler_for(Inventory(0), Settings())

    def look():
        source.show(scheduler)
        cluster_map.map_nodes(scheduler)
        work.waiting_work(scheduler, confined=False)
        work.all_trees(scheduler, confined=False)

    def names_kept_after(rounds):
        for name in (f"passing-{index}" for index in rounds):
            running = teams.gang("default", f"{name}-running", 1, on=name)
            waiting = teams.gang("default", f"{name}-waiting", 1)
            records = list(map(scenario.record, [scenario.node(name, gpu=8), *running, *waiting]))
            for record in records:
                scheduler.world.put(record)
            look()
            for record in records:
                scheduler.world.delete(record.ref.kind, record.uid)
            look()
        kept = reachable([source], without=(type, ModuleType, FunctionType))
        return len({each for each in kept if type(each) is str and "passing-" in each})

    for queue in queues:
        scheduler.world.put(scenario.record(queue))
    early = names_kept_after(range(10))  # Some caches keep one pod of each shape.
    assert names_kept_after(range(10, 50)) == early
