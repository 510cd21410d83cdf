"""Keeps the successes and the credit of each leaf of one tree current. `finished.py` has the rules."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from py_scheduler.engine import work
from py_scheduler.engine.derived.wanted import Lookup
from py_scheduler.engine.groups.finished import NO_CREDIT, LeafWork, credits
from py_scheduler.engine.groups.forest import Forest
from py_scheduler.engine.groups.members import tally
from py_scheduler.engine.groups.resume import resume
from py_scheduler.engine.groups.subtree import Subtree
from py_scheduler.engine.nodes.store import Store
from py_scheduler.model.pods import BARE_RUN

CREDIT_TICKS = 15  # for one leaf


class Runs:
    def __init__(self, top: Subtree, forest: Forest, objects: Store) -> None:
        self._top = top
        self._forest = forest
        self._objects = objects
        self._works: dict[Subtree, LeafWork] = {}
        self._leaves_with_finished_work: Counter[Subtree] = Counter()  # by gang, or by a leaf that is in none
        self._finished: set[Subtree] = set()  # those leaves
        self._unrecorded: set[Subtree] = set()
        # The successes of these two sorts of leaf depend on whether the rest of the tree is active or running.
        self.with_bare_pods: set[Subtree] = set()
        self.resumed: set[Subtree] = set()  # from a status or from finished pods, and not yet recorded

    def read(self, leaf: Subtree, lookup: Lookup) -> None:
        """Works out a leaf's successes. Call `credit` on its gang afterwards."""
        self.forget(leaf)
        group, members = leaf.group, leaf.members
        active, running = self._top.active_leaves > 0, self._top.bound_pods > 0
        successes = members.successes
        if successes is None:
            successes = resume(group, members, self._objects, tree_is_active=active, tree_is_running=running)
            if members.succeeded or group.status.run:
                self.resumed.add(leaf)
        if BARE_RUN in successes.by_run:
            self.with_bare_pods.add(leaf)
        if not active:
            successes = successes.without(BARE_RUN)
        if group.gang and not members.bound:
            successes = successes.unless_redone(members.pending.values(), group.minimum)
        done = LeafWork(group.minimum, members, successes, self._forest.jobs.of(group, lookup))
        in_sets = {job.run for job in done.jobs if job.in_set}
        leaf.successes = successes.following(done.by_job_run() if done.jobs else {}, in_sets)
        if leaf.successes is not successes:
            done = replace(done, successes=leaf.successes)
        self._works[leaf], leaf.credit = done, NO_CREDIT
        self._unrecorded.add(leaf)
        if leaf.successes.total or any(done.succeeded_in(job) or job.given_up for job in done.jobs):
            self._finished.add(leaf)
            tally(self._leaves_with_finished_work, leaf.gang or leaf, 1)

    def credit(self, subtree: Subtree) -> Collection[Subtree]:
        """If this is a highest gang, or a leaf in none, credits its leaves. Returns those that it has looked at."""
        if subtree not in self._leaves_with_finished_work:
            return ()
        leaves = [part for part in subtree.walk() if part.group.leaf]
        work.count(CREDIT_TICKS * len(leaves))
        for leaf, credit in zip(leaves, credits([self._works[leaf] for leaf in leaves]), strict=True):
            leaf.credit = credit
        return leaves

    def record(self) -> None:
        """Makes the successes the leaves' own, so that they outlast the pods."""
        for leaf in self._unrecorded:
            leaf.members.successes = leaf.successes
        self._unrecorded, self.resumed = set(), set()

    def forget(self, leaf: Subtree) -> None:
        if self._works.pop(leaf, None) is None:
            return
        if leaf in self._finished:
            tally(self._leaves_with_finished_work, leaf.gang or leaf, -1)
        for leaves in (self._finished, self._unrecorded, self.with_bare_pods, self.resumed):
            leaves.discard(leaf)
