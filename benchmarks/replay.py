"""Replays a trace of training jobs through the engine on a virtual clock, with and without reservation.

A trace is a CSV file with the columns submission_time, duration (both in seconds) and num_gpu. Without one, a seeded
workload of the same kind is made up. The engine never sees a duration.

With --failures, members crash and nodes fail, and it is holding and recovery that are switched off and on.
"""

import argparse
import csv
import heapq
import math
import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from benchmarks import outages
from benchmarks.outages import HOUR, NODE_GPUS
from py_scheduler.engine.decisions import Bind, Wait
from py_scheduler.model import keys
from py_scheduler.model.pods import State
from py_scheduler.model.settings import GangSettings, Settings
from tests.support.scenario import Scenario, group, nodes, pod, record

SIZES = {"1": (1, 1), "2 to 4": (2, 4), "5 to 8": (5, 8), "9 to 16": (9, 16), "above 16": (17, math.inf)}
SUMMARIES = {"up to 8": (1, 8), "above 8": (9, math.inf)}
COLUMNS = ("Above 8 GPUs, 99th percentile", "Above 8 GPUs, mean", "Others, mean", "Utilisation")


@dataclass(frozen=True)
class Job:
    arrival: float
    duration: float
    gpus: int


def read_trace(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    jobs = [Job(float(row["submission_time"]), float(row["duration"]), int(row["num_gpu"])) for row in rows]
    return sorted(jobs, key=lambda job: job.arrival)


def synthetic(seed, capacity, count=6000, load=0.95):
    rng = random.Random(seed)
    sizes = rng.choices([1, 2, 4, 8, 16, 32, 64], [45, 10, 15, 18, 7, 4, 1], k=count)
    durations = [min(rng.lognormvariate(math.log(2 * HOUR), 1.6), 240 * HOUR) for _ in sizes]
    span = sum(size * duration for size, duration in zip(sizes, durations, strict=True)) / (capacity * load)
    arrivals = sorted(rng.uniform(0, span) for _ in sizes)
    return list(map(Job, arrivals, durations, sizes))


def manifests(number, job):
    name = f"job{number:06}"
    parts = [min(NODE_GPUS, job.gpus - start) for start in range(0, job.gpus, NODE_GPUS)]
    fields = {"created": job.arrival, "labels": {keys.POD_GROUP: name} if parts[1:] else {}}
    pods = [pod(f"{name}-{index}", cpu=gpus, gpu=gpus, **fields) for index, gpus in enumerate(parts)]
    return [group(name, len(parts)), *pods] if parts[1:] else pods


def replay(jobs, node_count, settings):
    """When each job started."""
    scenario = Scenario(settings).put(nodes(node_count, cpu=96, gpu=NODE_GPUS))
    scheduler, world = scenario.scheduler, scenario.world
    events = [(job.arrival, 1, number) for number, job in enumerate(jobs)]
    records, starts = {}, {}
    while events or scheduler.alarm < math.inf:
        now = min(events[0][0] if events else math.inf, max(scenario.now, scheduler.alarm))
        while events and events[0][0] <= now:
            _, arrives, number = heapq.heappop(events)
            if arrives:
                records[number] = list(map(record, manifests(number, jobs[number])))
                for each in records[number]:
                    world.put(each)
            else:
                for each in records.pop(number):
                    world.delete(each.ref.kind, each.uid)
        scenario.now = now
        while decision := scenario.next():
            if isinstance(decision, Wait) and decision.verdict.error:
                raise decision.verdict.error
            if isinstance(decision, Bind):
                for member, node, _ in decision.placements:
                    world.put(replace(member, state=State.BOUND, node=node, started=now))
                scheduler.bind_finished(decision, (), {}, now)
                number = int(member.name[3:9])
                starts[number] = now
                heapq.heappush(events, (now + jobs[number].duration, 0, number))
    return np.array([starts[number] for number in range(len(jobs))])


def utilisation(jobs, starts, capacity):
    """The share of GPU time that was used between the first arrival and the last."""
    first, last = jobs[0].arrival, jobs[-1].arrival
    ends = starts + [job.duration for job in jobs]
    used = (np.clip(ends, first, last) - np.clip(starts, first, last)) * [job.gpus for job in jobs]
    return used.sum() / (capacity * (last - first))


def waits_by_size(jobs, starts, sizes):
    waits = (starts - [job.arrival for job in jobs]) / HOUR
    gpus = np.array([job.gpus for job in jobs])
    found = {label: waits[(gpus >= low) & (gpus <= high)] for label, (low, high) in sizes.items()}
    return {label: some for label, some in found.items() if len(some)}


def plot(jobs, runs, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    measures = {"Mean wait": np.mean, "99th percentile": partial(np.percentile, q=99)}
    for axes, (title, measure) in zip(figure.subplots(1, 2), measures.items(), strict=True):
        for offset, (name, starts) in zip((-0.2, 0.2), runs.items(), strict=True):
            waits = waits_by_size(jobs, starts, SIZES)
            bars = axes.bar(np.arange(len(waits)) + offset, list(map(measure, waits.values())), 0.4, label=name)
            axes.bar_label(bars, fmt="%.0f", fontsize=8)
        axes.set(title=title, xlabel="GPUs of the job", ylabel="hours", xticks=range(len(waits)), xticklabels=waits)
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def table_row(jobs, without, with_reservation, capacity):
    """The `COLUMNS`, from the starts of two runs."""
    waits = [waits_by_size(jobs, starts, SUMMARIES) for starts in (without, with_reservation)]
    cells = []
    for label, measure in (("above 8", partial(np.percentile, q=99)), ("above 8", np.mean), ("up to 8", np.mean)):
        if label not in waits[0]:
            cells.append("no such jobs")
            continue
        before, after = (measure(each[label]) for each in waits)
        cells.append(
            f"{before:.1f} → {after:.1f} h" + (f" (\N{MULTIPLICATION SIGN}{after / before:.2f})" if before else "")
        )
    before, after = (100 * utilisation(jobs, starts, capacity) for starts in (without, with_reservation))
    return f"| {' | '.join(cells)} | {before:.1f} → {after:.1f}% ({after - before:+z.1f}) |"


def compare(jobs, node_count, reserve_after):
    seconds = {"no reservation": 0, "reservation": reserve_after}
    settings = {name: Settings(gang=GangSettings(reserve_after_seconds=each)) for name, each in seconds.items()}
    with ProcessPoolExecutor(2) as pool:
        return dict(zip(settings, pool.map(partial(replay, jobs, node_count), settings.values()), strict=True))


def print_by_size(jobs, runs, node_count):
    for name, starts in runs.items():
        print(f"\n{node_count} nodes, {name}: utilisation {utilisation(jobs, starts, node_count * NODE_GPUS):.2%}")
        print(f"  {'GPUs':10}{'jobs':>7}{'mean wait':>12}{'99th':>10}")
        for label, waits in waits_by_size(jobs, starts, SIZES | SUMMARIES).items():
            print(f"  {label:10}{len(waits):7}{waits.mean():10.1f} h{np.percentile(waits, 99):8.1f} h")


def node_counts(text):
    return [int(count) for count in text.split(",")]


def compare_under_failures(jobs, node_count, arguments):
    odds = outages.Odds(arguments.crash_days, arguments.node_days, arguments.repair_hours)
    settings = {
        "off": Settings(gang=GangSettings(hold_seconds=0)),
        "holding and recovery": Settings(gang=GangSettings(recover_after_seconds=arguments.recover_after)),
    }
    with ProcessPoolExecutor(2) as pool:
        runs = pool.map(partial(outages.replay, jobs, node_count, odds, arguments.seed), settings.values())
        outages.report(dict(zip(settings, runs, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", nargs="?")
    parser.add_argument("--nodes", type=node_counts, default=[64], metavar="N[,N...]")
    parser.add_argument("--load", type=float, default=0.95, help="of a made-up workload")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--reserve-after", type=int, default=GangSettings().reserve_after_seconds, metavar="SECONDS")
    parser.add_argument("--plot", metavar="FILE")
    parser.add_argument("--failures", action="store_true")
    for name, default in vars(outages.Odds()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=float, default=default)
    parser.add_argument("--recover-after", type=int, default=300, metavar="SECONDS")
    arguments = parser.parse_args()
    if len(arguments.nodes) > 1 and (arguments.failures or arguments.plot):
        parser.error("--failures and --plot take one cluster size")
    rows = []
    for node_count in arguments.nodes:
        capacity = node_count * NODE_GPUS
        trace = arguments.trace
        jobs = read_trace(trace) if trace else synthetic(arguments.seed, capacity, load=arguments.load)
        jobs = [job for job in jobs if 0 < job.gpus <= capacity]
        if arguments.failures:
            compare_under_failures(jobs, node_count, arguments)
            return
        runs = compare(jobs, node_count, arguments.reserve_after)
        print_by_size(jobs, runs, node_count)
        rows.append(f"| {node_count} {table_row(jobs, *runs.values(), capacity)}")
        if arguments.plot:
            plot(jobs, runs, arguments.plot)
    print(f"\nWithout reservation, and with it\n| Nodes | {' | '.join(COLUMNS)} |", *rows, sep="\n")


if __name__ == "__main__":
    main()
