import argparse
import shlex
import sys
import time
from collections import Counter
from pathlib import Path

from py_scheduler.controllers import logs
from py_scheduler.sandbox.control_plane import Sandbox
from tests.lifecycle import report
from tests.lifecycle.moves import MOVES
from tests.lifecycle.run import Options, run
from tests.lifecycle.workloads import EXIT_CODES, KINDS
from tests.support import deployment

parser = argparse.ArgumentParser(prog="python -m tests.lifecycle")
parser.add_argument("--seeds", type=int, nargs="+", default=range(10), help="default: 0 to 9")
parser.add_argument("--moves", type=int, default=Options.moves, help="for each seed (default: %(default)s)")
parser.add_argument("--without", nargs="+", default=[], choices=[*KINDS, *MOVES], help="kinds and moves to leave out")
parser.add_argument("--exit-codes", type=int, nargs="+", default=EXIT_CODES, help="of deleted pods (default: 0 143)")
parser.add_argument(
    "--operator", type=shlex.split, default=Options.command, help="another py-scheduler command to test"
)
parser.add_argument("--no-recovery", action="store_true", help="for a build that has no recoverAfterSeconds")
parser.add_argument("--no-devices", action="store_true", help="for a build that allocates none")
parser.add_argument("--save", type=Path, metavar="DIR", help="write each seed's history and the operator's log here")
arguments = parser.parse_args()
options = Options(
    moves=arguments.moves,
    kinds=tuple(kind for kind in KINDS if kind not in arguments.without),
    exit_codes=tuple(arguments.exit_codes),
    allowed=tuple(move for move in MOVES if move not in arguments.without),
    recovery=not arguments.no_recovery,
    devices=not arguments.no_devices,
    command=tuple(arguments.operator),
)
if not options.kinds or options.moves < 1:
    parser.error("a run needs at least one kind and one move")
logs.configure("console", "error")

moves, checked, broken = Counter(dict.fromkeys(options.allowed, 0)), Counter(), Counter()
with Sandbox(crds=True, device_gates=True) as sandbox:
    kubeconfig = deployment.operator_kubeconfig(sandbox)
    for seed in arguments.seeds:
        began = time.monotonic()
        result = run(sandbox, kubeconfig, seed, options)
        moves.update(step.move for step in result.steps)
        checked.update(result.checked)
        broken.update(violation.invariant for violation in result.violations)
        for line in report.violations(seed, result):
            print(line)
        print(
            f"seed {seed}: {len(result.steps)} moves, {result.checked['binds']} binds, "
            f"{len(result.violations)} violations, {time.monotonic() - began:.0f} s",
            flush=True,
        )
        if arguments.save:
            arguments.save.mkdir(parents=True, exist_ok=True)
            (arguments.save / f"seed-{seed}.txt").write_text("\n".join(report.history(result)) + "\n")
            (arguments.save / f"seed-{seed}.log").write_text(result.log)

print(f"{moves.total()} moves:", ", ".join(f"{count} {name}" for name, count in moves.items()))
print("checked:", ", ".join(f"{count} {name}" for name, count in checked.items()))
print("\n".join(f'{count} violations of "{name}"' for name, count in broken.items()) or "no violation")
sys.exit(bool(broken))
