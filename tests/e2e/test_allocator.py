"""The operator tunes glibc's allocator. `tests/unit/test_memory.py` shows what that does."""

import sys

TRACED = """
import json
from py_scheduler import memory
from py_scheduler.cli.main import main

memory.map_large_blocks = lambda node_count: print(json.dumps({"event": "tuned", "nodes": node_count}), flush=True)
main()
"""


def test_it_is_tuned_before_the_lists_and_again_for_the_number_of_nodes(cluster, operator):
    for name in ("a", "b", "c"):
        cluster.add_node(name)
    running = operator(command=(sys.executable, "-P", "-c", TRACED))
    running.wait_for("tuned", nodes=3)
    assert [line["nodes"] for line in running.logged("tuned")][:2] == [0, 3]
