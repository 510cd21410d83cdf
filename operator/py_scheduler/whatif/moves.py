"""The moves that would let a root fit, and who would make them: the operator or the user."""

from collections.abc import Callable, Iterator

from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.disruption_budgets import DisruptionBudgets, SpentBudgets
from py_scheduler.engine.room.moves import Moves, enough_in_all, find_moves, is_lone, may_be_moved
from py_scheduler.engine.room.victims import Victims
from py_scheduler.engine.roots import Root
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.search.goal import Goal
from py_scheduler.model.pods import Pod

NAMED = 4


def move_advice(scheduler: Scheduler, root: Root, goal: Goal, now: float) -> Iterator[str]:
    world, rules, gang = scheduler.world, scheduler.rules[root.scheduler], scheduler.settings.gang
    nodes = Nodes(world.cluster)
    if not enough_in_all(goal, rules, nodes):
        return

    def search(may_move: Callable[[Pod], bool]) -> Moves | None:
        victims = Victims(
            root,
            world=world,
            cluster=world.cluster,
            claim=scheduler.policy.right_to_move(scheduler.policy.order(root)),
            budgets=DisruptionBudgets(world.cluster.objects),
            spent=SpentBudgets(),
            now=now,
        )
        return find_moves(goal, rules, nodes, victims, may_move)

    by_operator = root.goal().missing and not root.never_preempts
    if by_operator and (found := search(lambda pod: may_be_moved(pod, rules, world))):
        wait = f"once it has waited, and they have run, for {gang.reserve_after_seconds:g} s"
        how = f"that is done {wait}" if gang.defragment else "the setting defragment would do that"
        yield f"fits if {_listed(found)}; {how}"
    elif found := search(lambda pod: is_lone(pod, rules, world)):
        yield f"fits if {_listed(found)}; you would have to restart such pods there yourself"


def _listed(found: Moves) -> str:
    moves = sorted(f"{pod.ref.path} moves from {pod.node} to {node}" for pod, node, _ in found.moved)
    return ", ".join(moves[:NAMED]) + (f" and {len(moves) - NAMED} more pods move" if moves[NAMED:] else "")
