"""Schedules an inventory to rest."""

from collections.abc import Callable, Set
from dataclasses import dataclass, field

from msgspec.structs import replace

from py_scheduler.engine.decisions import Bind, Evict, Wait
from py_scheduler.engine.derive_offline import derive_offline
from py_scheduler.engine.offline import PATIENCE, run_to_rest
from py_scheduler.engine.pace import OFFLINE
from py_scheduler.engine.roots import root_of
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.status import QUEUED
from py_scheduler.engine.verdicts.facts import BorrowersTooYoung
from py_scheduler.files.inventory import Inventory
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.settings import Settings
from py_scheduler.model.text import natural
from py_scheduler.plugins.registry import build_rules
from py_scheduler.whatif.reservations import restore_reservations


@dataclass
class Outcome:
    """Pods are named NAMESPACE/NAME."""

    placements: dict[str, str] = field(default_factory=dict)
    pending: dict[str, str] = field(default_factory=dict)
    evictions: list[str] = field(default_factory=list)
    later: list[str] = field(default_factory=list)  # evicted once borrowers have had their minimum run time


@dataclass
class Trial(Outcome):
    """What becomes of some pods only, and whom they evict."""

    warnings: list[str] = field(default_factory=list)


def try_out(inventory: Inventory, settings: Settings, pods: Set[Ref]) -> Trial:
    """The work that waits already takes its turn too."""
    whole = simulate(scheduler_for(inventory, settings, adopt=True), inventory.now or 0.0, lambda *_: None, pods)
    paths = sorted((ref.path for ref in pods), key=natural)
    placed, pending = (
        {path: some[path] for path in paths if path in some} for some in (whole.placements, whole.pending)
    )
    return Trial(placed, pending, whole.evictions, warnings=inventory.warnings)


def scheduler_for(inventory: Inventory, settings: Settings, *, adopt: bool = False, derive: bool = True) -> Scheduler:
    """With `adopt`, the first profile takes the unbound pods of other schedulers."""
    scheduler = Scheduler(settings, build_rules(settings), OFFLINE)
    scheduler.world.devices.makes_claims = True
    names, first = settings.scheduler_names, settings.profiles[0].names[0]
    pods = []
    for ref in sorted(inventory.records):
        record = inventory.records[ref]
        if not isinstance(record, Pod):
            scheduler.world.put(record)
        elif adopt and record.node is None and record.scheduler not in names:
            pods.append(replace(record, scheduler=first))
        else:
            pods.append(record)
    for pod in pods:
        scheduler.world.put(pod)
    scheduler.policy.follow_objects(inventory.now or 0.0)
    if derive:
        inventory.warnings += [f"{source}: {note.message}" for source, note in derive_offline(scheduler.world)]
    return scheduler


def simulate(
    scheduler: Scheduler, now: float, progress: Callable[[int, int], None], evicting: Set[Ref] | None = None
) -> Outcome:
    """`progress` is told how many pods have been decided, of how many. `evicting` selects whose victims count."""
    world, outcome = scheduler.world, Outcome()
    total = len(world.pending)
    decided: set[Ref] = set()
    restore_reservations(scheduler, now)
    for decision in run_to_rest(scheduler, now):
        if isinstance(decision, Bind):
            for pod, node, _ in decision.placements:
                outcome.placements[pod.ref.path] = node
                decided.add(pod.ref)
        elif isinstance(decision, Evict):
            for victim in decision.victims:
                if outcome.placements.pop(victim.ref.path, None):
                    outcome.pending[victim.ref.path] = f"It was placed and then evicted: {decision.message}"
                elif evicting is None or any(each.pod.ref in evicting for each in decision.nominations):
                    outcome.evictions.append(victim.ref.path)
        elif isinstance(decision, Wait):
            decided.update(pod.ref for pod in decision.pods)
        progress(len(decided), total)
    verdicts = scheduler.view().verdicts
    for pod in world.pods.values():
        if pod.state is State.PENDING:
            outcome.pending[pod.ref.path] = verdicts.get(root_of(pod, world), QUEUED).message
        elif pod.state is State.WITHHELD and pod.deleted is None:
            outcome.pending[pod.ref.path] = f"It waits for its scheduling gates: {', '.join(pod.gates)}."
    placements, pending = dict(sorted(outcome.placements.items())), dict(sorted(outcome.pending.items()))
    return Outcome(placements, pending, sorted(outcome.evictions), _evicted_later(scheduler, now + PATIENCE))


def _evicted_later(scheduler: Scheduler, now: float) -> list[str]:
    shares = scheduler.policy.shares
    if shares is None or not any(each.note(BorrowersTooYoung) for each in scheduler.view().verdicts.values()):
        return []
    longest = max(account.min_runtime for account in shares.hierarchy.accounts.values())
    evictions = (each for each in run_to_rest(scheduler, now, longest + PATIENCE) if isinstance(each, Evict))
    return sorted(victim.ref.path for eviction in evictions for victim in eviction.victims)
