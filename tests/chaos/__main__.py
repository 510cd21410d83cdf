import argparse
import sys

from py_scheduler.controllers import logs
from tests.chaos.run import run

LEAST_FAULTS = 200

parser = argparse.ArgumentParser(prog="python -m tests.chaos")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--rounds", type=int, default=8)
arguments = parser.parse_args()
logs.configure("console", "error")

violations, faults, counts = run(arguments.seed, arguments.rounds)
print(f"{faults.total()} faults at the proxy:", ", ".join(f"{count} {name}" for name, count in faults.most_common()))
print(", ".join(f"{count} {name}" for name, count in counts.items()))
if faults.total() < LEAST_FAULTS:
    violations.append(f"fewer than {LEAST_FAULTS} faults struck; run more rounds")
print("\n".join(violations) or "no violation")
sys.exit(bool(violations))
