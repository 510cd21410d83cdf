"""The roots that the news bears on directly, because they or their trees have changed."""

from collections.abc import Iterator
from contextlib import suppress

from py_scheduler.engine import work
from py_scheduler.engine.news import News
from py_scheduler.engine.root_states import RootStates
from py_scheduler.engine.roots import tree_verdict
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref

GROUP_TICKS = 20  # to find the root and the top of one group


class Inbox:
    """They are taken in batches. A batch takes in nothing more once it is begun, so that it ends whatever comes."""

    def __init__(self, world: World, states: RootStates) -> None:
        self._world = world
        self._states = states
        self._batch: set[Ref] = set()
        self._begun = False
        self._next: set[Ref] = set()
        self._pods: set[Ref] = set()  # those of them that are pods, and have changed themselves

    def __bool__(self) -> bool:
        return bool(self._batch or self._next)

    def add(self, news: News) -> set[Ref]:
        """Returns the roots that it bears on."""
        affected = _affected(news, self._world, self._states)
        self._next |= affected
        self._pods |= news.pods
        return affected

    def take(self) -> Iterator[tuple[Ref, bool]]:
        """The rest of the batch that is begun, or else a new one. With each, whether it is a pod that has changed."""
        if not self._begun:
            self._batch, self._next, self._begun = self._next, set(), True
        while self._batch:
            ref = self._batch.pop()
            changed = ref in self._pods
            self._pods.discard(ref)
            yield ref, changed
        self._begun = False


def _affected(news: News, world: World, states: RootStates) -> set[Ref]:
    """All that was, or may now be, a root for which the news matters."""
    forest = world.forest
    affected = news.pods | news.groups
    if not (news.leaves or news.groups):
        return affected
    affected.update(forest.root(group) or group for group in (*news.leaves, *news.groups))
    for ref in news.groups:
        if ref in forest.members:
            affected.update(pod.ref for pod in forest.members[ref].pending.values())
    regrouped = set(map(forest.top, news.groups))
    for top in regrouped.union(map(forest.top, news.leaves) if states.any_blocked else ()):
        with suppress(Exception):  # the tree's roots meet it again, and report it
            tree = world.trees.of(top)
            verdict = tree_verdict(tree) if tree else None
            affected.update(states.blocked_in(top, unless=verdict))
            if tree and verdict and top in regrouped and tree.top.pending_pods and not states.told(top, verdict):
                affected.update(tree.subtrees, (pod.ref for pod in tree.top.pending()))
    work.count(len(affected) + GROUP_TICKS * (len(news.leaves) + len(news.groups)))
    return affected
