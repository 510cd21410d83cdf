"""Which pods name each claim, and which claims and templates each pod depends on."""

from py_scheduler.model.devices.claims import CLAIM, TEMPLATE
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod, State


def is_live(pod: Pod) -> bool:
    """Kubernetes takes a pod that has ended out of its claims."""
    return pod.state is not State.SUCCEEDED and pod.state is not State.FAILED


def named_by(pod: Pod) -> dict[Ref, None]:
    """A template counts only until the claim has been made from it."""
    named = [
        (CLAIM, entry.resource_claim_name)
        if entry.resource_claim_name
        else (TEMPLATE, entry.resource_claim_template_name)
        for entry in pod.claims
    ]
    return dict.fromkeys(Ref(kind, pod.namespace, name) for kind, name in (*named, (CLAIM, pod.extended_claim)) if name)


class Users:
    """It knows only the pods that have not ended. One that we are binding counts as bound."""

    def __init__(self) -> None:
        self._bound: dict[Ref, dict[str, None]] = {}  # the UIDs, in order of arrival
        self._unbound: dict[Ref, dict[str, None]] = {}
        self._filed: dict[str, tuple[dict[Ref, None], bool]] = {}

    def of(self, ref: Ref) -> list[str]:
        return [*self._bound.get(ref, ()), *self._unbound.get(ref, ())]

    def count(self, ref: Ref) -> int:
        return len(self._bound.get(ref, ())) + len(self._unbound.get(ref, ()))

    def first(self, ref: Ref) -> str | None:
        """The pod that counts a claim's devices: a bound one, if there is any."""
        return next(iter(self._bound.get(ref) or self._unbound.get(ref, {})), None)

    def file(self, uid: str, pod: Pod | None, *, being_bound: bool) -> set[str]:
        """Returns the other pods for which it changes whether they share a claim, or count it."""
        old = self._filed.get(uid, ({}, False))
        new = (named_by(pod), being_bound or pod.node is not None) if pod and is_live(pod) else ({}, False)
        if old == new:
            return set()
        before = {ref: self.first(ref) for ref in (*old[0], *new[0]) if ref.kind == CLAIM}
        for ref in self._filed.pop(uid, old)[0]:
            users = self._bound if old[1] else self._unbound
            del users[ref][uid]
            if not users[ref]:
                del users[ref]
        for ref in new[0]:
            self._filed[uid] = new
            (self._bound if new[1] else self._unbound).setdefault(ref, {})[uid] = None
        firsts = (each for ref, was in before.items() for each in (was, self.first(ref)))
        return set(filter(None, firsts)) - {uid}
