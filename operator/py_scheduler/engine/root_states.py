"""All that the scheduler remembers of each root between attempts, apart from its hold and its place in the queue."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from py_scheduler.engine.advice import Advice
from py_scheduler.engine.retries import NO_RETRIES, RetryState
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.model.meta import Ref


class RootState(NamedTuple):
    verdict: Verdict | None = None  # why it waits
    parked_as: Hashable = None  # the key of its waiting set, once all its pods have been told that verdict
    blocked_in: Ref | None = None  # the top of its tree, if that tree is why it can't be planned
    advice: Sequence[Advice] | None = None  # what extenders said, for its next attempt only
    retries: RetryState = NO_RETRIES


NO_STATE = RootState()


class RootStates:
    """A root of which there is nothing to remember takes no memory."""

    def __init__(self) -> None:
        self._states: dict[Ref, RootState] = {}
        self._blocked: set[Ref] = set()

    def __getitem__(self, ref: Ref) -> RootState:
        return self._states.get(ref, NO_STATE)

    def __setitem__(self, ref: Ref, state: RootState) -> None:
        if state == NO_STATE:
            self._states.pop(ref, None)
        else:
            self._states[ref] = state
        if state.blocked_in:
            self._blocked.add(ref)
        else:
            self._blocked.discard(ref)

    def verdicts(self) -> dict[Ref, Verdict]:
        return {ref: state.verdict for ref, state in self._states.items() if state.verdict}

    @property
    def any_blocked(self) -> bool:
        return bool(self._blocked)

    def blocked_in(self, tops: Collection[Ref]) -> list[Ref]:
        return [ref for ref in self._blocked if self._states[ref].blocked_in in tops]
