"""Drives the engine with no cluster behind it: every bind succeeds, and every victim is gone at once."""

from collections.abc import Iterator

from msgspec.structs import replace

from py_scheduler.engine.decisions import Bind, Consult, Decision, Evict
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.model.pods import State

# Long enough for every pause and retry of the queue, and too short for a root to begin a reservation.
PATIENCE = 60.0


def run_to_rest(scheduler: Scheduler, now: float, patience: float = PATIENCE) -> Iterator[Decision]:
    """Yields each decision once it has been carried out. The clock moves on by at most `patience` seconds."""
    for decision, moment in decisions(scheduler, now, patience):
        carry_out(scheduler, decision, moment)
        yield decision


def next_decision(scheduler: Scheduler, now: float) -> Decision | None:
    """Steps until there is a decision, or nothing more to do at this time."""
    while (decision := scheduler.step(now)) is None and scheduler.alarm <= now:
        pass
    return decision


def decisions(scheduler: Scheduler, now: float, patience: float = PATIENCE) -> Iterator[tuple[Decision, float]]:
    """Each decision and its time. Carry one out before asking for the next."""
    end = now + patience
    while True:
        if (decision := scheduler.step(now)) is not None:
            yield decision, now
        elif scheduler.alarm > end:
            return
        else:
            now = max(now, scheduler.alarm)


def carry_out(scheduler: Scheduler, decision: Decision, now: float) -> None:
    match decision:
        case Bind():
            for pod, node, _ in decision.placements:
                scheduler.world.put(replace(pod, state=State.BOUND, node=node, started=now, nominated=None))
            scheduler.bind_finished(decision, (), {}, now)
        case Evict():
            for victim in decision.victims:
                scheduler.world.delete("Pod", victim.uid)
            for pod, _, _ in decision.moves:  # its controller replaces it
                scheduler.world.put(replace(pod, uid=f"{pod.uid}+", state=State.PENDING, node=None, created=now))
        case Consult():
            scheduler.advise(decision.root, ())
