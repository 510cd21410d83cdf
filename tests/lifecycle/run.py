"""One seed's run: draw a move, make it, let the cluster come to rest, and in the end judge the history.

The seed fixes the draws, but not the timing, and what a move picks depends on what the cluster shows by then.
"""

import random
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.lifecycle.moves import MOVES
from tests.lifecycle.observer import ALWAYS, AT_REST
from tests.lifecycle.observer.barrier import KILLED, binds
from tests.lifecycle.observer.objects import name, node_of, uid, version
from tests.lifecycle.observer.recorder import Recorder
from tests.lifecycle.workloads import EXIT_CODES, KINDS, URGENT
from tests.lifecycle.world import CPUS, NODES, World
from tests.support.allocations import users_of
from tests.support.cluster import Cluster
from tests.support.operator import Operator, configuration
from tests.support.waiting import wait_until

PATIENCE = 30  # seconds for the operator to do what is due
# How long nothing must change before the next move, and how often each pause is drawn. With none, the next move lands
# among this one's effects. The longest outlasts the second for which the Job controller gathers changes to pods.
PAUSES = {0: 20, 0.06: 75, 1.1: 5}


@dataclass(frozen=True)
class Options:
    moves: int = 200
    kinds: tuple = KINDS
    exit_codes: tuple = EXIT_CODES
    allowed: tuple = tuple(MOVES)
    recovery: bool = True
    devices: bool = True
    command: tuple = (sys.executable, "-m", "py_scheduler")


class Step(NamedTuple):
    move: str
    text: str
    after: int  # the newest resourceVersion that had been seen before it


class Violation(NamedTuple):
    invariant: str
    text: str
    steps: list  # the moves that led to it


@dataclass
class Result:
    steps: list = field(default_factory=list)
    violations: list = field(default_factory=list)
    checked: Counter = field(default_factory=Counter)
    history: list = field(default_factory=list)
    log: str = ""  # of each of the operator's processes


def run(sandbox, kubeconfig, seed, options):
    # Reserved room looks free to the observer, so nothing is reserved.
    gang = {"reserveAfterSeconds": 0, "recoverAfterSeconds": 1} if options.recovery else {"reserveAfterSeconds": 0}
    flag = configuration(sandbox.directory / "lifecycle.json", gang=gang)
    result = Result()
    with Cluster(sandbox) as cluster:
        # No pod asks for more GPUs than CPUs, so the observer can judge room by CPUs alone.
        cluster.add_nodes_with_devices(NODES, cpu=CPUS, gpus=CPUS)
        urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": URGENT}}
        cluster.create(urgent | {"value": 100})
        with Recorder(cluster) as recorder:
            operator = Operator(sandbox, kubeconfig, flag, command=options.command)
            try:
                operator.wait_for("ready")
                _play(World(cluster, recorder, operator, options), seed, result)
            finally:
                operator.kill()
            result.log = "".join(process.log.read_text() for process in operator.processes)
            result.history = recorder.history()
    _judge(result)
    return result


def _play(world, seed, result):
    for number in range(world.options.moves):
        rng = random.Random(f"{seed}/{number}")
        (pause,) = rng.choices(list(PAUSES), list(PAUSES.values()))
        result.steps.append(_move(world, rng))
        if number == world.options.moves - 1:
            pause = max(PAUSES)
        elif world.unattended:
            world.unattended -= 1
            continue
        if world.unattended is not None:
            world.operator.wait_for("ready")
            world.unattended = None
        if pause:
            result.checked["states at rest"] += 1
            if faults := _come_to_rest(world, pause):
                result.violations += [Violation(*fault, list(result.steps)) for fault in faults]
                return  # Each later move would wait for the same thing.


def _move(world, rng):
    after = max(version(event.object) for event in world.recorder.events[-20:])
    names = list(world.options.allowed)
    while names:
        (move,) = rng.choices(names, [MOVES[each][1] for each in names])
        if text := MOVES[move][0](world, rng):
            return Step(move, text, after)
        names.remove(move)
    raise RuntimeError("none of the allowed moves can be made")


def _come_to_rest(world, pause):
    """Waits until nothing is due and nothing has changed for `pause` seconds. Returns what is wrong if that fails."""
    began, due = time.monotonic(), []

    def at_rest():
        world.recorder.check()
        world.operator.process.check()
        if time.monotonic() - max(began, world.recorder.events[-1].time) < pause:
            return False
        state = world.state
        due[:] = [(invariant, text) for invariant, check in AT_REST.items() for text in check(state)]
        return not due

    try:
        wait_until(at_rest, "the cluster to come to rest", timeout=PATIENCE)
    except AssertionError:
        return due or [("the cluster comes to rest", f"it still changes {PATIENCE} s after the last move")]
    return []


def _judge(result):
    for invariant, check in ALWAYS.items():
        for at, text in check(result.history):
            steps = [step for step in result.steps if step.after < at]
            result.violations.append(Violation(invariant, f"at version {at}, {text}", steps))
    for line in result.log.splitlines():
        if "internal error" in line or "cannot handle an object" in line:
            result.violations.append(Violation("the operator meets no internal error", line, []))
    for line in ("member lost", "gang mended", "gang restarted", "preempting"):
        result.checked[line] = result.log.count(f'"event":"{line}"')
    result.checked["binds"] = sum(1 for _ in binds(result.history))
    kills = (state for event, state in result.history if name(event.object).startswith(KILLED))
    result.checked["kills with devices allocated for an unbound pod"] = sum(map(_allocated_for_unbound, kills))


def _allocated_for_unbound(state):
    unbound = {uid(pod) for pod in state.all("Pod") if not node_of(pod)}
    return any(unbound.intersection(users_of(claim)) for claim in state.all("ResourceClaim"))
