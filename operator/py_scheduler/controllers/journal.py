"""One log line for each decision, and the metrics that go with it."""

import time
from collections import Counter

import structlog

from py_scheduler.controllers.metrics import RESULTS, Metrics
from py_scheduler.engine.decisions import Bind, Cause, Evict, Reason, Wait
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.vacancies.owners import owner_ref
from py_scheduler.kube.binder import Outcome
from py_scheduler.model import keys
from py_scheduler.model.groups import LEAF
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod

NAMED = 8

log = structlog.get_logger()


class Journal:
    def __init__(self, metrics: Metrics, scheduler: Scheduler) -> None:
        profiles = scheduler.settings.scheduler_names
        self._queue_of = scheduler.policy.queue_of
        self._metrics = metrics
        self._attempts = {(r, name): metrics.attempts.labels(r, name) for r in RESULTS for name in profiles}

    def planned(self, seconds: float) -> None:
        self._metrics.planning.observe(seconds)

    def slow(self, root: Ref | None, seconds: float) -> None:
        log.warning("slow step", root=root and str(root), ms=round(seconds * 1000))

    def failed(self, wait: Wait) -> None:
        verdict = wait.verdict
        self._count("error" if verdict.reason is Reason.ERROR else "unschedulable", wait.pods[0], len(wait.pods))
        if verdict.reason is Reason.SEARCH_GAVE_UP:
            self._metrics.gave_up.inc()

    def waits(self, wait: Wait, ms: float) -> None:
        verdict = wait.verdict
        write = log.debug if wait.repeated else log.error if verdict.error else log.info
        trace = {"exc_info": verdict.error} if verdict.error and not wait.repeated else {}
        about = self._about(wait.root, wait.pods[0])
        write(
            "waiting",
            **about,
            pods=len(wait.pods),
            reason=verdict.reason.value,
            message=verdict.message,
            ms=ms,
            **trace,
        )

    def settled(self, plan: Bind, outcome: Outcome, ms: float) -> None:
        if outcome.bound:
            self._count("scheduled", outcome.bound[0].pod, len(outcome.bound))
            about = self._about(plan.root, outcome.bound[0].pod)
            log.info("bound", **about, pods=len(outcome.bound), nodes=_nodes(outcome.bound), ms=ms)
        if outcome.refused:
            placements = plan.placements
            self._count("error", placements[0].pod, len(placements) - len(outcome.bound))
            pod, node, _ = next(placement for placement in placements if placement.pod.uid in outcome.refused)
            message = outcome.refused[pod.uid]
            log.warning("bind failed", root=str(plan.root), pod=pod.name, node=node, message=message, ms=ms)
        elif plan.stages and plan.root.kind != "Pod":
            self._metrics.gang_wait.observe(max(0.0, time.time() - plan.since))

    def evicting(self, eviction: Evict, ms: float) -> None:
        root = str(eviction.root)
        victims = _some([pod.ref.path for pod in eviction.victims[:NAMED]], len(eviction.victims))
        if eviction.cause is Cause.PREEMPTION:
            self._metrics.preemptions.inc()
            self._metrics.victims.observe(len(eviction.victims))
            nodes = _nodes(eviction.nominations)
            pods, workloads = len(eviction.nominations), _workloads(eviction.victims)
            about = self._about(eviction.root, eviction.nominations[0].pod) if eviction.nominations else {"root": root}
            for queue in map(self._queue_of, eviction.victims) if "queue" in about else ():
                if queue and queue != about["queue"]:
                    self._metrics.reclaimed.labels(queue).inc()
            log.info("preempting", **about, pods=pods, nodes=nodes, victims=victims, workloads=workloads, ms=ms)
        elif eviction.cause is Cause.MOVE:
            self._metrics.moves.inc(len(eviction.moves))
            moves = ",".join(f"{pod.ref.path}:{pod.node}>{node}" for pod, node, _ in eviction.moves)
            log.info("moving", root=root, nodes=_nodes(eviction.nominations), moves=moves, ms=ms)
        elif eviction.cause is Cause.ROLLBACK:
            self._metrics.rollbacks.inc()
            log.warning("rolling back", root=root, victims=victims, message=eviction.message, ms=ms)

    def _about(self, root: Ref, pod: Pod) -> dict[str, str]:
        queue = self._queue_of(pod)
        return {"root": str(root), "queue": queue} if queue else {"root": str(root)}

    def _count(self, result: str, pod: Pod, pods: int) -> None:
        self._attempts[result, pod.scheduler].inc(pods)


def _nodes(placements: list[Placement]) -> str:
    if len(placements) == 1:
        return placements[0].node
    counts = Counter(placement.node for placement in placements)
    return _some([node if count == 1 else f"{node}*{count}" for node, count in counts.items()], len(counts))


def _workloads(pods: list[Pod]) -> str:
    """Every one of them, with the number of its pods. A bare pod counts under its group, if it names one."""

    def workload(pod: Pod) -> Ref:
        group = pod.value(keys.POD_GROUP)
        direct = pod.owner.ref(pod.namespace) if pod.owner else Ref(LEAF, pod.namespace, group) if group else pod.ref
        return owner_ref(pod) or direct

    return ",".join(str(ref) if count == 1 else f"{ref}*{count}" for ref, count in Counter(map(workload, pods)).items())


def _some(names: list[str], total: int) -> str:
    return ",".join(names[:NAMED]) + (f",+{total - NAMED}" if total > NAMED else "")
