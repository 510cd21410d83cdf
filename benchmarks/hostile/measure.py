"""Runs one case. Give it a process of its own, so that its memory can be told."""

from typing import NamedTuple

from benchmarks.hostile import cases


class Result(NamedTuple):
    cpu: float
    longest_step: float
    waited: float
    megabytes: float  # by which the process has grown since its cluster was built
    figure: tuple[str, float] | None
    ticks: float


def measure(name, size):
    found = cases.CASES[name](size)
    grown = cases.peak_megabytes() - found.megabytes_when_built
    return Result(found.cpu, found.longest_cpu, found.waited, grown, found.figure, found.ticks)
