import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from itertools import zip_longest
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
# What a line of a trace holds, for each thing that the histories are meant to reach.
REACHED = {
    "binds": " bind ",
    "with volumes": "-data",
    "preemptions": " PreemptionByScheduler ",
    "rollbacks": " RollbackByScheduler ",
    "waits": " wait ",
    "mentions of a reservation": "It is reserving",
    "statuses": " status ",
}


def start(source, seeds, output):
    environment = os.environ | {"PYTHONPATH": str(source), "PYTHONHASHSEED": "0"}
    command = [sys.executable, "-m", "benchmarks.decisions.play", str(seeds)]
    return subprocess.Popen(command, cwd=CHECKOUT, env=environment, stdout=output)


def traces(commit, seeds):
    """Those of the commit, and those of this checkout."""
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.run(
            ["git", "archive", commit, "operator"], cwd=CHECKOUT, stdout=subprocess.PIPE, check=True
        ).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(scratch, filter="data")
        paths = [Path(scratch, "before"), Path(scratch, "after")]
        with paths[0].open("w") as before, paths[1].open("w") as after:
            players = [start(Path(scratch, "operator"), seeds, before), start(CHECKOUT / "operator", seeds, after)]
            if any([player.wait() for player in players]):  # noqa: C419 (both must end)
                sys.exit("an engine failed")
        return [list(map(json.loads, path.read_text().splitlines())) for path in paths]


parser = argparse.ArgumentParser(prog="python -m benchmarks.decisions")
parser.add_argument("--against", default="HEAD", metavar="COMMIT", help="default: %(default)s")
parser.add_argument("--seeds", type=int, default=600, help="default: %(default)s")
arguments = parser.parse_args()

differing, reached = 0, Counter()
for seed, (before, after) in enumerate(zip(*traces(arguments.against, arguments.seeds), strict=True)):
    reached.update(name for line in after for name, text in REACHED.items() if text in line)
    if before != after:
        differing += 1
        old, new = next(pair for pair in zip_longest(before, after) if pair[0] != pair[1])
        print(f"seed {seed} first differs at\n  before: {old}\n  after:  {new}")
print("compared:", ", ".join(f"{reached[name]} {name}" for name in REACHED))
print(f"{differing} of {arguments.seeds} histories differ")
sys.exit(bool(differing))
