"""Why something waits. The real scheduler works through the queue, offline, until it has decided about the subject."""

from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np

from py_scheduler.engine.decisions import Bind, Evict, Reason, Wait
from py_scheduler.engine.nodes.plugin import Filter, Refusal, Shortage
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.offline import carry_out, decisions
from py_scheduler.engine.room.estimates import estimated_start
from py_scheduler.engine.room.group_stakes import subtree_of
from py_scheduler.engine.room.vacant_room import later_members
from py_scheduler.engine.roots import root_at
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.search.problem import Problem
from py_scheduler.engine.search.shortfall import HELD, Shortfall, shortfall
from py_scheduler.engine.survival import losses
from py_scheduler.engine.verdicts import facts, wording
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.engine.world import World
from py_scheduler.model import quantity
from py_scheduler.model.groups import Estimate
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.selectors import Record
from py_scheduler.whatif import subjects, trees
from py_scheduler.whatif.moves import move_advice
from py_scheduler.whatif.queues import queue_advice, what_is_short
from py_scheduler.whatif.reservations import restore_reservations
from py_scheduler.whatif.suggestions import Suggestions, wanted_goal

BEST_NODES = 3


class FilterRefusal(Record, frozen=True):
    filter: str
    reason: str
    nodes: int
    requested: str | None = None
    most_free: str | None = None  # on any of these nodes, once the pods that fit are placed


class Level(Record, frozen=True):
    """A group, or a lone pod, that falls short."""

    name: str
    unit: str
    needed: int
    fits: int
    topology: str | None
    domain: str | None  # the one that comes nearest
    pinned: bool
    absent: str | None
    pod: str | None  # the first that finds no node
    nodes: int
    refused: list[FilterRefusal]
    children: list["Level"]


class NodeScore(Record, frozen=True):
    node: str
    total: float
    plugins: dict[str, float]


class Explanation(msgspec.Struct, rename="camel", kw_only=True):
    subject: str
    state: str = "Settled"  # Waiting, Fits, Failed, or Settled if no pod of it is unbound
    pods: dict[str, int]  # by state
    nodes: list[str]  # of its bound pods
    root: str | None = None
    queue: int | None = None
    queue_length: int = 0  # 0 if it isn't known
    estimated_start: Estimate | None = None
    fair_queue: str | None = None
    short_of: str | None = None  # in a FairQueue: Limit, Share or Room
    share: str = ""
    reason: str | None = None
    message: str = ""
    operator_said: str = ""
    slips: list[str]
    shortfall: Level | None = None
    placed_ahead: int = 0  # pods of other roots that are placed first
    placements: dict[str, str] = {}
    scored_pod: str | None = None
    scores: list[NodeScore] = []
    victims: list[str] = []
    moves: dict[str, str] = {}  # the new node of each pod that would be moved
    losses: list[str] = []  # why the work of some victims may not survive
    preemption: str = ""
    reserved: list[str] = []
    held: list[str] = []  # the nodes on which room is kept for its missing members
    held_for: dict[str, list[str]] = {}  # the nodes on which room is kept for others
    suggestions: list[str] = []


def explain(scheduler: Scheduler, text: str, namespace: str, now: float) -> Explanation:
    """The scheduler's world is used up."""
    world = scheduler.world
    subject, places = subjects.find(world, text, namespace), trees.queue_places(world, scheduler.policy)
    states = Counter(pod.state.value for pod in subject.pods)
    found = Explanation(
        subject=str(subject.ref),
        pods=dict(sorted(states.items())),
        nodes=sorted({pod.node for pod in subject.pods if pod.node and pod.uses_node}),
        queue_length=len(places),
        slips=list(subjects.slips(world, subject)),
        held=subjects.held_nodes(world, subject),
        operator_said=next((pod.unscheduled.message for pod in subject.pods if pod.unscheduled and not pod.node), ""),
    )
    if states[State.PENDING.value] or states[State.WITHHELD.value] or not subject.pods:
        found.state = "Waiting"
    if failure := subjects.failure(world, subject):
        found.state, found.message, found.slips = "Failed", failure, []
        return found
    open_uids = {pod.uid for pod in subject.pods if pod.ref in world.pending}
    if not open_uids:
        if message := _lacking(world, subject, places):
            found.state, found.message = "Waiting", message
        return found
    if name := scheduler.policy.queue_of(world.pods[min(open_uids)]):
        roots = filter(None, (root_at(ref, world) for ref in places))
        found.fair_queue, found.queue_length = name, sum(scheduler.policy.order(root).line == name for root in roots)
    restore_reservations(scheduler, now)
    for decision, moment in decisions(scheduler, now):
        if isinstance(decision, Wait) and any(pod.uid in open_uids for pod in decision.pods):
            found.root, found.queue = str(decision.root), places.get(decision.root)
            _diagnose(found, scheduler, decision, moment)
            if found.fair_queue:
                _diagnose_share(found, scheduler, decision, moment)
            break
        if isinstance(decision, Bind):
            own = [placement for placement in decision.placements if placement.pod.uid in open_uids]
            found.placed_ahead += 0 if own else len(decision.placements)
            if own and not found.placements:
                found.root, found.queue = str(decision.root), places.get(decision.root)
                found.scored_pod, found.scores = own[0].pod.name, _scores(scheduler, decision, own[0].pod)
            found.placements |= {placement.pod.name: placement.node for placement in own}
            open_uids.difference_update(placement.pod.uid for placement in own)
        elif isinstance(decision, Evict) and any(each.pod.uid in open_uids for each in decision.nominations):
            found.victims += sorted(victim.ref.path for victim in decision.victims if not decision.moves)
            found.moves |= {each.pod.ref.path: each.node for each in decision.moves}
            found.losses += [loss.why for loss in losses(decision, world)]
        carry_out(scheduler, decision, moment)
        if not open_uids:
            found.state = "Fits"
            break
    return found


def _lacking(world: World, subject: subjects.Subject, places: dict[Ref, int]) -> str:
    """What a group with no pending pod waits for; or for an owner, the first of its gangs that is short."""
    if tree := world.trees.of(subject.ref):
        group = trees.view(tree, places).find(subject.ref.name)
        return group.message if group else ""
    short = (leaf for ref in subject.leaves if (leaf := subtree_of(ref, world)) and leaf.nodes and not leaf.satisfied)
    if subject.ref.kind == "Pod" or (first := next(short, None)) is None:
        return ""
    return _lacking(world, subject._replace(ref=first.group.ref), places)


def _scores(scheduler: Scheduler, plan: Bind, pod: Pod) -> list[NodeScore]:
    """As they were before the plan, which the cluster already holds."""
    cluster, rules = scheduler.world.cluster, scheduler.rules[pod.scheduler]
    with cluster.trial():
        for placement in plan.placements:
            cluster.lift(placement.pod.uid)
        nodes = Nodes(cluster)
        if not (nodes := nodes.where(rules.feasible(pod, nodes))):
            return []
        points, total = rules.weighted_scores(pod, nodes), rules.total(pod, nodes)
        return [
            NodeScore(nodes.name(at), _round(total[at]), {name: _round(each[at]) for name, each in points.items()})
            for at in np.argsort(-total, kind="stable")[:BEST_NODES].tolist()
        ]


def _round(points: float) -> float:
    return round(float(points), 4) or 0.0  # never -0


def _diagnose(found: Explanation, scheduler: Scheduler, wait: Wait, now: float) -> None:
    world, verdict = scheduler.world, wait.verdict
    found.reason, found.message = verdict.reason.value, verdict.message
    root = root_at(wait.root, world)
    if root is None or not verdict.shortfalls:
        return
    rules = scheduler.rules[root.scheduler]
    later = later_members(root, world, rules, Nodes(world.cluster), scheduler.settings.gang.hold_seconds)
    recorder, short, goal = _Recorder(rules), verdict.shortfalls[0], wanted_goal(root, later)
    held = scheduler.holds.arrange(root, now)
    if verdict.reason is not Reason.WAITING_FOR_MEMBERS and goal.reachable:
        found.held_for = {str(hold.order.ref): hold.nodes for hold in sorted(held, key=lambda hold: hold.order)}
        short = shortfall(Problem(goal, recorder, Nodes(world.cluster)))
        found.preemption = _about_preemption(verdict, root.priority, rules, never=root.never_preempts)
        if verdict.reason is Reason.SEARCH_GAVE_UP:
            found.preemption = ""
        elif not root.goal().missing:
            found.preemption = "The minimum is met, and no pod of lower priority can make room without breaking a gang."
    told = facts.PlanLeftShort | facts.LaterMembers | facts.RecoveryIsDue | facts.NoRecovery
    found.slips += [wording.note(note) for note in verdict.notes if isinstance(note, told)]
    own = scheduler.holds.by_root.get(root.ref)
    found.reserved = own.nodes if own and own.reservation else []
    found.estimated_start = estimated_start(own, world, now)
    found.shortfall = _level(short, recorder.seen)
    found.suggestions = Suggestions(world, root, later, rules, now).suggest(short, verdict)
    if goal.reachable and not short.absent:
        found.suggestions[:0] = move_advice(scheduler, root, wanted_goal(root, later), now)


def _diagnose_share(found: Explanation, scheduler: Scheduler, wait: Wait, now: float) -> None:
    found.short_of = what_is_short(wait.verdict)
    found.share = " ".join(wording.note(note) for note in wait.verdict.notes if isinstance(note, facts.AboutShare))
    found.preemption += " Priority counts only within its FairQueue." * bool(found.preemption)
    found.suggestions[:0] = queue_advice(scheduler, wait.root, wait.verdict, now)


def _about_preemption(verdict: Verdict, priority: int, rules: Rules, *, never: bool) -> str:
    if never or not rules.profile.preemption:
        return "Its preemptionPolicy is Never." if never else "The configuration switches it off."
    if note := verdict.note(facts.ForeignPodsInTheWay) or verdict.note(facts.RemedyGaveUp):
        return wording.note(note)
    return f"Evicting pods of lower priority (its own is {priority}) would not make room."


class _Recorder(Rules):
    """Notes which filter gave each reason, and the amounts, at the moment when a pod finds no node."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules.profile, rules.filters, rules.scores)
        self.seen: dict[tuple[str, str], FilterRefusal] = {}  # by the pod's UID and the reason

    def refusals(self, pod: Pod, nodes: Nodes) -> Iterator[tuple[Filter, Refusal]]:
        names = dict(zip(self.filters, self.profile.filters, strict=False))
        blamed = earlier = np.zeros(len(nodes), np.bool_)
        last = None
        for plugin, refusal in super().refusals(pod, nodes):
            if plugin is not last:
                last, earlier = plugin, blamed
            blamed = blamed | refusal.nodes
            amounts = []
            if isinstance(refusal, Shortage) and (resource := refusal.resource) in pod.shape.requests:
                free = int(nodes.free(resource)[refusal.nodes & ~earlier].max(initial=0))
                amounts = [quantity.spell(resource, amount) for amount in (pod.shape.requests[resource], free)]
            self.seen[pod.uid, refusal.reason] = FilterRefusal(
                names.get(plugin, type(plugin).__name__), refusal.reason, 0, *amounts
            )
            yield plugin, refusal


def _level(short: Shortfall, seen: dict[tuple[str, str], FilterRefusal]) -> Level:
    if len(short.children) == 1 and short.need == 1 and not (short.topology or short.absent):
        return _level(short.children[0], seen)
    stuck = short.refused
    held = FilterRefusal("Gang", HELD, 0)
    counts = stuck.reasons.items() if stuck else ()
    reasons = [(seen.get((stuck.pod.uid, reason), held), count) for reason, count in counts if stuck]
    return Level(
        name=short.ref.name,
        unit="pod" if short.leaf else "group",
        needed=short.need,
        fits=short.fits,
        topology=short.topology,
        domain=short.domain,
        pinned=short.pinned,
        absent=wording.absence(short),
        pod=stuck.pod.name if stuck else None,
        nodes=stuck.nodes if stuck else 0,
        refused=[msgspec.structs.replace(refused, nodes=count) for refused, count in reasons],
        children=[_level(child, seen) for child in short.children],
    )
