"""How the scores of several plugins add up, for nodes that are all feasible."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats, Scores
from py_scheduler.engine.nodes.plugin import (
    MAX_SCORE,
    Score,
    Scoring,
)
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod

TIE_BREAK = 1e-4
# What it costs to run all the scores: so many ticks, and one more for each so many nodes.
SCORE_TICKS, SCORED_NODES_PER_TICK = 60, 50


@dataclass(frozen=True)
class Weighted:
    name: str
    plugin: Score
    weight: int


Asked = tuple[Weighted, Scoring]
Opinion = tuple[Weighted, Scores]


def parts(scores: Sequence[Asked], pod: Pod, nodes: Nodes) -> dict[str, Floats]:
    """What each plugin with an opinion adds to the total, in the order of the plugins."""
    specific, generic, factor = _opinions(scores, pod, nodes)
    found = {score.name: np.multiply(points, float(score.weight)) for score, points in specific}
    found |= {score.name: np.multiply(points, score.weight * factor) for score, points in _ask(generic, pod, nodes)}
    return {score.name: found[score.name] for score, _ in scores if score.name in found}


def total(scores: Sequence[Asked], pod: Pod, nodes: Nodes) -> Floats:
    specific, generic, factor = _opinions(scores, pod, nodes)
    return _add(_add(np.zeros(len(nodes)), specific, 1.0), _ask(generic, pod, nodes), factor)


def leader(scores: Sequence[Asked], pod: Pod, feasible: Nodes) -> str | None:
    """The node with the highest total; among equals, the first by name."""
    count = len(feasible)
    if count <= 1:
        return feasible.name(0) if count else None
    specific, generic, factor = _opinions(scores, pod, feasible)
    sums = _add(np.zeros(count), specific, 1.0)
    first = int(sums.argmax())
    # Generic scores need not be asked if they could not close the gap to the first.
    reach = factor * MAX_SCORE * sum([score.weight for score, _ in generic])
    if np.count_nonzero(sums >= sums.item(first) - reach) > 1:
        first = int(_add(sums, _ask(generic, pod, feasible), factor).argmax())
    return feasible.name(first)


def _opinions(scores: Sequence[Asked], pod: Pod, nodes: Nodes) -> tuple[list[Opinion], list[Asked], float]:
    """What the scores that aren't generic say; the generic ones; and the factor on their weights."""
    work.spend(SCORE_TICKS + len(nodes) // SCORED_NODES_PER_TICK)
    specific: list[Opinion] = []
    generic: list[Asked] = []
    factor = 1.0
    for score, ask in scores:
        if score.plugin.generic(pod) and not score.plugin.decisive:
            generic.append((score, ask))
        elif (points := ask(pod, nodes)) is not None:
            specific.append((score, points))
            factor = TIE_BREAK if score.plugin.decisive else factor
    return specific, generic, factor


def _ask(scores: Sequence[Asked], pod: Pod, nodes: Nodes) -> list[Opinion]:
    return [(score, points) for score, ask in scores if (points := ask(pod, nodes)) is not None]


def _add(sums: Floats, opinions: list[Opinion], factor: float) -> Floats:
    for score, points in opinions:
        sums += points if score.weight * factor == 1 else points * (score.weight * factor)
    return sums
