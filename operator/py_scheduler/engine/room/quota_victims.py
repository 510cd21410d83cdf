"""Further victims, for a plan that has room but would pass a limit."""

from collections.abc import Iterable, Sequence

from py_scheduler.engine import headroom, work
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.policy import Claim, Limit
from py_scheduler.engine.room.sparing import without_needless_units
from py_scheduler.engine.room.units import Candidates, Displacement, Unit, cost, costliest_first, lift
from py_scheduler.engine.search.replay import replay
from py_scheduler.model.pods import State


def within_limits(
    found: Displacement, limits: Sequence[Limit], claim: Claim, candidates: Candidates, rules: Rules, nodes: Nodes
) -> Displacement | None:
    """None if no victims would do. The cluster is left as it was."""
    cluster = nodes.cluster
    taken = [(limit, headroom.total(limit, found.placements, cluster)) for limit in limits]
    needs = [(limit, amount - limit.left - limit.leaving) for limit, amount in taken if amount]

    def lacking(units: Iterable[Unit]) -> list[Limit]:
        return [limit for limit, need in needs if need > 0 and need > _freed(limit, units, cluster)]

    if not lacking(found.units):
        return found
    placements = filter(None, (cluster.placements.get(pod.uid) for pod in work.each(claim.pods(), 1)))
    units = list(dict.fromkeys(each for each in map(candidates.unit, placements) if each and each not in found.units))
    short = {at: need - _freed(limit, found.units, cluster) for at, (limit, need) in enumerate(needs)}
    more = []
    for unit in work.ordered(units, lambda unit: (cost([unit]), -(unit.placements[0].pod.started or 0)), 4):
        gains = {at: _freed(needs[at][0], [unit], cluster) for at, amount in short.items() if amount > 0}
        if any(gains.values()):
            more.append(unit)
            short |= {at: short[at] - gain for at, gain in gains.items()}
    if max(short.values()) > 0:
        return None
    for unit in costliest_first(more):
        if not lacking([each for each in (*found.units, *more) if each is not unit]):
            more.remove(unit)
    with cluster.trial():
        lift(more, cluster)
        spared = without_needless_units(found, rules, nodes)
        if spared and not lacking([*spared.units, *more]):
            found = spared
        lift(found.units, cluster)
        fits = replay(found.placements, rules, nodes) is not None
    return found._replace(units=[*found.units, *more]) if fits else None


def _freed(limit: Limit, units: Iterable[Unit], cluster: Cluster) -> int:
    running = (each for unit in units for each in unit.placements if each.pod.state is State.BOUND)
    return headroom.total(limit, (each for each in running if limit.covers(each.pod)), cluster)
