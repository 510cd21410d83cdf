"""Restarts a gang that was whole, has stayed short and can't be mended, if it has asked for that.

The keeper then holds room for all of it, in any domain. If there is none, it goes back in the queue with its age.
"""

import math
from dataclasses import replace

from py_scheduler.engine import survival
from py_scheduler.engine.decisions import Cause, Evict
from py_scheduler.engine.remedies.remedy import Case, Proposal, Remedy
from py_scheduler.engine.vacancies.home import Home, whole_of
from py_scheduler.engine.vacancies.incidents import about
from py_scheduler.engine.vacancies.owners import owner_of
from py_scheduler.engine.vacancies.patience import patience_of
from py_scheduler.engine.verdicts import facts, wording
from py_scheduler.model.backoff import backoff
from py_scheduler.model.owners import Controller
from py_scheduler.model.text import number

# A restart counts as a repeat if the gang is short again this soon. Repeats wait twice as long each time, up to this.
FORGIVEN_SECONDS = 3600.0
# How often to look whether what stood in the way of a restart is gone. Not all of it makes news.
RECHECK_SECONDS = 60.0


class Recover(Remedy):
    def propose(self, case: Case, so_far: Proposal) -> Proposal:
        root, home, lookup = case.root, case.root.home, self.world.cluster.objects.find
        whole = whole_of(root.subtree) if root.subtree else None
        if not case.needs_room or case.surplus or home is None or whole is None or not whole.bound_pods:
            return so_far
        rollback = next((note for note in so_far.notes if isinstance(note, facts.PlanLeftShort)), None)
        lost = any(home.lost())
        # A StatefulSet's later pods may be those of a scale-up, which is no reason to stop the ones that serve.
        stalled = root.mending and not isinstance(owner_of(root.pods[0], lookup), Controller)
        if not (lost or stalled) or (rollback and not rollback.obstacle):
            return so_far
        owner = about(whole.group, root.pods[0], lookup)
        written = patience_of(whole, root.pods[0], lookup)
        seconds = self.settings.recover_after_seconds if written is None else number(written)
        if seconds is None:
            return so_far.noting(facts.NoRecovery(wording.not_seconds(written or "")))
        victims = sorted(whole.bound(), key=lambda pod: pod.name)
        if obstacle := survival.obstacle(victims, whole, self.world):
            return so_far.noting(facts.NoRecovery(obstacle), until=case.now + RECHECK_SECONDS if seconds else math.inf)
        if not seconds:
            return so_far.noting(facts.RecoveryIsOff(f"{owner.kind} {owner.name}"))
        patience = backoff(restarts_in_a_row(home) + 1, seconds, max(seconds, FORGIVEN_SECONDS))
        due = max((home.since if lost else root.since) + patience, so_far.retries.eviction.after)
        if case.now < due or case.may_yet_fit:
            return so_far.noting(facts.RecoveryIsDue(round(patience)), until=due if case.now < due else math.inf)
        message = wording.recovered(whole.group.ref, case.diagnose().message)
        return replace(so_far, action=Evict(root.ref, [], victims, Cause.RECOVERY, message), hold=None)


def restarts_in_a_row(home: Home) -> int:
    last = home.restarts
    return last.count if last and last.time and home.since < last.time.timestamp() + FORGIVEN_SECONDS else 0
