"""The sentences for verdicts and evictions. They are for people: code reads the facts, never these."""

from collections.abc import Iterator

from py_scheduler.engine.nodes.plugin import PluginError
from py_scheduler.engine.search.shortfall import Shortfall
from py_scheduler.engine.verdicts import facts
from py_scheduler.model import keys, quantity
from py_scheduler.model.evictions import SIGNATURE
from py_scheduler.model.fair_queues import Key
from py_scheduler.model.meta import Ref
from py_scheduler.model.text import counted

NAMED_NODES = 8
LONGEST_EVICTION_MESSAGE = 1000


def finding(found: facts.Finding) -> str:
    match found:
        case facts.Queued():
            return "Waiting in the queue."
        case facts.BadObject(text):
            return text
        case facts.LacksMembers(short) | facts.DoesNotFit(short):
            return shortfall(short)
        case facts.SearchGaveUp(root, short):
            details = f" {shortfall(short)}" if short.fits < short.need else ""
            return f"The search gave up on {root.name} and will try again; it may still fit.{details}"
        case facts.SurplusWaits(root, shortfalls):
            return " ".join([f"{root.name} has its minimum, and the rest waits.", *map(shortfall, shortfalls)]).strip()
        case facts.OverHeadroom(root, resource, wanted, headroom, queue, model):
            needs, left = (quantity.spell(resource, amount) for amount in (wanted, headroom))
            who = "It" if root.kind == "Pod" else root.name  # lone pods that are alike share one verdict
            return f"{who} needs {needs} {Key(resource, model)}, and the limit of FairQueue {queue} leaves {left}."
        case facts.AwaitsVictims(root, victims, moving):
            doing = "having pods moved" if moving else "preempting"
            return f"{root.name} is {doing}, and waits for {counted(victims, 'pod')} to terminate."
        case facts.AwaitsBinds(root, pods):
            which = pods[0].path + (f" and {len(pods) - 1} more" if pods[1:] else "") if pods else "other pods"
            return f"{root.name} is preempting, and waits for the bind of {which} to be called off or to end."
        case facts.BindRefused(pod, node, answer):
            return f"The bind of {pod} to {node} failed: {answer}"
        case facts.PlanningFailed(root, error):
            cause = str(error) if isinstance(error, PluginError) else f"internal error: {error!r}"
            return f"{root.name} can't be planned: {cause}"


def named_in(namespace: str | None, work: Ref) -> str:
    """For those who may read only this namespace, or with None for those who may read all."""
    return str(work) if namespace in (None, work.namespace) else "work in another namespace"


def note(noted: facts.Note, namespace: str | None = None) -> str:
    def quoted(answer: str, about: frozenset[str]) -> str:
        hidden = namespace is not None and about - {namespace}
        return "an eviction in another namespace was refused; the operator's log has the cause" if hidden else answer

    match noted:
        case facts.PreemptionPaused(refusal, about):
            why = quoted(refusal, about) if refusal else "the room that it freed before was taken by others"
            return f"It will not preempt again for a while: {why}."
        case facts.ForeignPodsInTheWay():
            return "Only other schedulers' pods are in the way; preemptForeignPods would let it evict them."
        case facts.PreemptionIsNoUse():
            return "Preemption would not make room."
        case facts.RemedyGaveUp(sought):
            return f"The search for {sought} gave up, and will be tried again."
        case facts.BeyondShare(queue, key, used, entitled):
            has, share, more = (quantity.spell(key.resource, amount) for amount in (used, entitled, noted.wanted))
            return f"It can't reclaim {more} more: FairQueue {queue} is entitled to {share} {key}, and has {has}."
        case facts.BorrowersTooYoung(queue, settling):
            awaited = "a change of the queues to settle" if settling else "borrowers to have their minimum run time"
            return f"It is within the share of FairQueue {queue}, and waits for {awaited}."
        case facts.NothingToReclaim(queue, overcommitted):
            why = "its guarantee doesn't fit in its parent's" if overcommitted else "no borrowers' room would serve"
            return f"It is within the share of FairQueue {queue}, but can't reclaim: {why}."
        case facts.MoveRefused(answer, about):
            return f"It could not have pods moved, and will try again: {quoted(answer, about)}."
        case facts.Reserving(nodes):
            more = f" and {len(nodes) - NAMED_NODES} more" if nodes[NAMED_NODES:] else ""
            return f"It is reserving the room that comes free on {', '.join(nodes[:NAMED_NODES])}{more}."
        case facts.ReservingQuota():
            return "It is reserving what comes free under that limit."
        case facts.QuotaReservedFor(other):
            return f"What comes free under that limit is reserved for {named_in(namespace, other)}."
        case facts.ReservationTooCostly():
            return "It reserves no room yet, since that would be idle for long behind work that is running."
        case facts.ReservationLapsed():
            return "Its reservation lapsed because no room came free; it will reserve again later."
        case facts.RoomHeldFor(other):
            return f"Some room is held for {named_in(namespace, other)}."
        case facts.PlanLeftShort(bound, obstacle):
            fate = f"can't be rolled back: {obstacle}" if obstacle else "will be rolled back unless the rest follows"
            return f"Its plan bound only {counted(bound, 'pod')}, which {fate}."
        case facts.LaterMembers(pods, guessed):
            what = "the rest of its minResources" if guessed else f"the {counted(pods, 'pod')} that will follow"
            return f"It starts only where there is room for {what} too."
        case facts.RecoveryIsOff(owner):
            return f"To have it restarted when it stays short, annotate {owner} with {keys.RECOVER_AFTER}=SECONDS."
        case facts.RecoveryIsDue(seconds):
            return f"It will be restarted once it has been short for {seconds} s."
        case facts.NoRecovery(obstacle):
            return f"It can't be restarted: {obstacle}."


def not_seconds(written: str) -> str:
    return f"{keys.RECOVER_AFTER} must be whole seconds, not {written!r:.100}"


def shortfall(short: Shortfall) -> str:
    return " ".join(sentence for level in short.walk() for sentence in _level(level))


def absence(level: Shortfall) -> str | None:
    """What one group lacks, if too few of its pods or groups exist."""
    absent, name = level.absent, level.ref.name
    if absent is None:
        return None
    if level.leaf:
        gated = f"; {absent.gated} more wait for a scheduling gate" if absent.gated else ""
        return f"{name} has {level.fits} of the {counted(level.need, 'pod')} that it needs{gated}."
    return f"{name} needs {counted(level.need, 'group')}; it has {absent.children}, {level.fits} with enough pods."


def preempted(root: Ref, priority: int) -> str:
    return f"{SIGNATURE}preempted for {root}, which has priority {priority}"


def reclaimed(root: Ref, queue: str) -> str:
    return f"{SIGNATURE}preempted for {root}, which is within the share of FairQueue {queue}"


def moved(root: Ref) -> str:
    return f"{SIGNATURE}moved to make room for {root}; a place is held for its replacement"


def rolled_back(root: Ref, why: str) -> str:
    return f"{SIGNATURE}rolled back, since the rest of {root} could not be bound: {why}"[:LONGEST_EVICTION_MESSAGE]


def recovered(root: Ref, why: str) -> str:
    return f"{SIGNATURE}restarted, since {root} could not be mended: {why}"[:LONGEST_EVICTION_MESSAGE]


def _level(level: Shortfall) -> Iterator[str]:
    name, needed = level.ref.name, counted(level.need, "pod" if level.leaf else "group")
    # A leaf that is planned with vacancies of its own has a level above it under the same name.
    alone = (level.need == 1 or any(child.ref == level.ref for child in level.children)) and level.topology is None
    if lacking := absence(level):
        yield lacking
    elif level.topology and level.domain is None:
        yield f"{name} needs nodes with the label {level.topology}, and none is within reach."
    elif level.topology and level.pinned:
        fit = f"{level.fits} of {needed} fit"
        yield f"{name} is held to {level.topology}={level.domain} by its running pods, where {fit}."
    elif level.topology:
        yield f"{name} needs {needed} in one {level.topology}; the best, {level.domain}, fits {level.fits}."
    elif not alone:
        yield f"{name}: {level.fits} of {needed} fit."
    if refused := level.refused:
        subject = "" if alone and level.ref.kind == "Pod" else f" for {refused.pod.name}"
        reasons = ", ".join(f"{count} {reason}" for reason, count in refused.reasons.items())
        yield f"0/{refused.nodes} nodes are available{subject}{reasons and ': '}{reasons}."
