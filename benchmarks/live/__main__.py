"""Runs the same pending pods through kube-scheduler, with its rate limit lifted, and through py-scheduler."""

import argparse
from statistics import median

from benchmarks.live import contest
from benchmarks.live.contest import BARE, OURS, THEIRS
from benchmarks.live.living import contest as living
from benchmarks.live.workloads import WORKLOADS

DISTANT = {"distant-gangs": "gangs", "distant-giant": "giant"}
DISTANCES = {"at 0 ms": 0, "at 100 ms": 0.1}
CASES = [*(name for name in WORKLOADS if name != "giant"), *DISTANT, "living", "latency", "start"]
# The machine's speed drifts, so the two sides of a ratio take turns.
UNHINDERED = "ours, plain"


def measure(case, node_count, runs):
    """For each contestant, the result of each run."""
    if case == "start":
        return contest.start_up([THEIRS, OURS], node_count, runs)
    if case == "living":
        return living.measure([THEIRS, OURS, BARE], node_count, runs)
    contestants = [*DISTANCES] if case in DISTANT else [OURS, UNHINDERED] if case == "behind" else [THEIRS, OURS]
    contestants += [BARE] * (case in ("plain", "spread", "apart", "gangs"))
    results = {contestant: [] for contestant in contestants}
    for contestant in contestants * runs:
        if case == "latency":
            results[contestant].append(contest.latency(contestant, node_count))
        elif case in DISTANT:
            workload = WORKLOADS[DISTANT[case]]
            results[contestant].append(contest.throughput(workload, OURS, node_count, DISTANCES[contestant]))
        elif contestant == UNHINDERED:
            results[contestant].append(contest.throughput(WORKLOADS["plain"], OURS, node_count))
        else:
            results[contestant].append(contest.throughput(WORKLOADS[case], contestant, node_count))
    return results


def ratios(case, own):
    if BARE in own:
        ours, theirs, ceiling = (own[name]["rate"] for name in (OURS, THEIRS, BARE))
        yield f"{ours / ceiling:.0%} of the ceiling, which is {ceiling / theirs:.1f} times theirs"
    if case in DISTANT:
        near, far = (own[name]["rate"] for name in DISTANCES)
        yield f"{far / near:.0%} of the rate with no delay"
    if case in ("plain", "claims"):
        yield f"{own[OURS]['cpu ms'] / own[THEIRS]['cpu ms']:.0%} of kube-scheduler's CPU a pod"
    if case == "behind":
        yield f"{own[OURS]['rate'] / own[UNHINDERED]['rate']:.0%} of our plain rate"
    for name in ("median ms", "99th ms", "first bind", "cpu s", "with start", "peak MB"):
        if name in own.get(THEIRS, ()):
            yield f"{name}: {own[OURS][name] / own[THEIRS][name]:.0%} of kube-scheduler's"
    if "rate" in own.get(THEIRS, ()):
        yield f"{own[OURS]['rate'] / own[THEIRS]['rate']:.2f} times kube-scheduler's pods/s"


def plot(medians, path):
    from matplotlib.figure import Figure

    cases = [case for case in WORKLOADS if THEIRS in medians.get(case, ())][::-1]
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    axes = figure.subplots()
    for offset, contestant in ((0.2, OURS), (-0.2, THEIRS)):
        rates = [medians[case][contestant]["rate"] for case in cases]
        axes.bar_label(
            axes.barh([row + offset for row in range(len(cases))], rates, 0.4, label=contestant), fmt=" %.0f"
        )
    if "plain" in medians:
        axes.axvline(medians["plain"][BARE]["rate"], color="grey", linestyle=":", label=BARE)
    axes.set(xlabel="pods bound a second", yticks=range(len(cases)), yticklabels=[WORKLOADS[c].title for c in cases])
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.live", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--runs", type=int, default=3, help="the median of so many is printed")
    parser.add_argument("--plot", metavar="FILE")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    medians = {}
    for case in arguments.cases or CASES:
        print(f"\n{WORKLOADS[case].title if case in WORKLOADS else case}", flush=True)
        medians[case] = {}
        for contestant, runs in measure(case, arguments.nodes, arguments.runs).items():
            medians[case][contestant] = middle = {name: median(run[name] for run in runs) for name in runs[0]}
            first = next(iter(middle))
            each = ", ".join(f"{run[first]:.4g}" for run in runs)
            print(
                f"  {contestant:15}", *(f"{name} {value:.4g} " for name, value in middle.items()), f"({first}: {each})"
            )
        for line in ratios(case, medians[case]):
            print(f"  {line}", flush=True)
    if arguments.plot:
        plot(medians, arguments.plot)


main()
