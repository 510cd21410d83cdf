"""Inputs that could stall the scheduler, each at two sizes. It fails if a figure is past its gate."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.hostile import cases
from benchmarks.hostile.measure import measure

LONGEST_STEP = 0.25  # seconds of CPU
LONGEST_WAIT = 1.0  # for a plain pod that fits
MOST_MS = {"a pod that ends": 20, "a preemptor": 20}
MOST_GROWTH = 12  # for ten times the input
# Amounts below these are within the noise, and count as this much when sizes are compared.
LEAST_SECONDS, LEAST_MEGABYTES = 0.05, 5


def misses(small, large):
    if max(small.longest_step, large.longest_step) > LONGEST_STEP:
        yield "step"
    if max(small.waited, large.waited) > LONGEST_WAIT:
        yield "wait"
    if large.figure and large.figure[1] > MOST_MS.get(large.figure[0], float("inf")):
        yield "ms"
    if large.cpu > MOST_GROWTH * max(small.cpu, LEAST_SECONDS):
        yield "time"
    if large.megabytes > MOST_GROWTH * max(small.megabytes, LEAST_MEGABYTES):
        yield "memory"


def row(name, size, result):
    figure = f"  {result.figure[0]}: {result.figure[1]:.1f} ms" if result.figure else ""
    times = f"{result.cpu:8.2f}{result.cpu * 1e6 / result.ticks:9.1f}{result.longest_step:9.3f}{result.waited:7.2f}"
    return f"{name:32}{size:4}{times}{result.megabytes:6.0f}{figure}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run only the cases whose names contain one of these")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 10], choices=[1, 10])
    arguments = parser.parse_args()
    print(f"{'':32}{'size':>4}{'CPU s':>8}{'µs/tick':>9}{'step s':>9}{'wait s':>7}{'MB':>6}")
    missed = {}
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for name in cases.CASES:
            if arguments.only and not any(part in name for part in arguments.only):
                continue
            results = []
            for size in arguments.sizes:
                results.append(fresh.submit(measure, name, size).result())
                print(row(name, size, results[-1]), flush=True)
            if found := list(misses(results[0], results[-1])):
                missed[name] = found
    for name, found in missed.items():
        print(f"missed by {name}: {', '.join(found)}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
