"""The trace replay measures what it says."""

import numpy as np

from benchmarks.replay import HOUR, Job, replay, table_row
from py_scheduler.model.settings import GangSettings, Settings


def test_the_table_compares_waits_by_size_and_the_time_used():
    jobs = [Job(0, 2 * HOUR, 16), Job(0, 2 * HOUR, 8), Job(10 * HOUR, HOUR, 1)]
    row = table_row(jobs, np.array([9, 1, 10]) * HOUR, np.array([3, 5, 10]) * HOUR, 16)
    assert row.replace("\N{MULTIPLICATION SIGN}", "x").split(" | ")[1:] == [
        "9.0 → 3.0 h (x0.33)",
        "0.5 → 2.5 h (x5.00)",
        "20.0 → 30.0% (+10.0) |",
    ]


def test_a_large_job_among_overlapping_small_ones_starts_sooner_with_reservation():
    small = [Job(start, 900, 1) for start in range(0, 6000, 600)]
    jobs = [small[0], Job(1, HOUR, 16), *small[1:]]
    off = Settings(gang=GangSettings(reserve_after_seconds=0))
    assert [replay(jobs, 2, settings)[1] for settings in (off, Settings())] == [6300, 900]
