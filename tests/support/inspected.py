"""The operator, sweeping at each chance. On SIGUSR1 it writes all the strings that it holds to the file in $STRINGS."""

import gc
import json
import os
import signal
from pathlib import Path

from py_scheduler.cli.main import main
from py_scheduler.controllers import derived_groups
from py_scheduler.engine import world
from tests.support.heap import reachable


def held_strings():
    gc.unfreeze()
    gc.collect()
    return [found for found in reachable(gc.get_objects()) if type(found) is str]


def report(*_):
    target = Path(os.environ["STRINGS"])
    (draft := target.with_suffix(".draft")).write_text(json.dumps(held_strings()))
    draft.rename(target)


if __name__ == "__main__":
    world.SWEEP_AFTER = 1
    derived_groups.WORKERS = 1  # each idle worker still has its last key at hand
    signal.signal(signal.SIGUSR1, report)
    main()
