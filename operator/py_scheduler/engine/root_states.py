"""All that the scheduler remembers of each root between attempts, apart from its hold and its place in the queue."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from py_scheduler.engine.advice import Advice
from py_scheduler.engine.retries import NO_RETRIES, Records, RetryState
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.model.meta import Ref


class RootState(NamedTuple):
    verdict: Verdict | None = None  # why it waits
    parked_as: Hashable = None  # the key of its waiting set, once all its pods have been told that verdict
    blocked_in: Ref | None = None  # the top of its tree, if that tree is why it can't be planned
    advice: Sequence[Advice] | None = None  # what extenders said, for its next attempt only
    retries: RetryState = NO_RETRIES
    costly: bool = False  # its last attempt failed, and was too long for one step


NO_STATE = RootState()


class RootStates:
    """A root of which there is nothing to remember takes no memory."""

    def __init__(self) -> None:
        self.shared = Records()  # what is remembered across all roots
        self._states: dict[Ref, RootState] = {}
        self._blocked: dict[Ref, dict[str, set[Ref]]] = {}  # by the top of their tree, and by what they were told

    def __getitem__(self, ref: Ref) -> RootState:
        return self._states.get(ref, NO_STATE)

    def __setitem__(self, ref: Ref, state: RootState) -> None:
        if (old := self._states.get(ref)) and old.blocked_in and old.verdict:
            by_message = self._blocked[old.blocked_in]
            by_message[old.verdict.message].remove(ref)
            if not by_message[old.verdict.message]:
                del by_message[old.verdict.message]
            if not by_message:
                del self._blocked[old.blocked_in]
        if state == NO_STATE:
            self._states.pop(ref, None)
        else:
            self._states[ref] = state
        if state.blocked_in and state.verdict:
            self._blocked.setdefault(state.blocked_in, {}).setdefault(state.verdict.message, set()).add(ref)

    def verdicts(self) -> dict[Ref, Verdict]:
        return {ref: state.verdict for ref, state in self._states.items() if state.verdict}

    @property
    def any_blocked(self) -> bool:
        return bool(self._blocked)

    def blocked_in(self, top: Ref, unless: Verdict | None) -> list[Ref]:
        """The blocked roots of a tree, but for those that already have this verdict."""
        known = unless.message if unless else None
        return [ref for message, refs in self._blocked.get(top, {}).items() if message != known for ref in refs]

    def told(self, top: Ref, verdict: Verdict) -> bool:
        """Whether any root of the tree is blocked with this verdict."""
        return verdict.message in self._blocked.get(top, ())
