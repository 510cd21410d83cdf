"""For how long a gang may stay short before it is restarted, as its annotations say."""

import math

from py_scheduler.engine import work
from py_scheduler.engine.derived.wanted import Lookup
from py_scheduler.engine.groups.subtree import Subtree
from py_scheduler.engine.vacancies.owners import owner_of
from py_scheduler.model.foreign.groups import ForeignGroup
from py_scheduler.model.groups import Group
from py_scheduler.model.jobs import CronJob, Job
from py_scheduler.model.kinds import kind_of
from py_scheduler.model.pods import Pod
from py_scheduler.model.text import number
from py_scheduler.model.workloads import Workload


def patience_of(whole: Subtree, waiting: Pod, lookup: Lookup) -> str | None:
    """The value of `recover-after` as it is written: on the gang's group, its Workload, or the owners of its pods.

    A restart evicts the pods of all those owners, so the most cautious of them decides.
    """
    group = whole.group
    if written := group.recover_after or _on_source(group, lookup):
        return written
    if group.made_for:
        return _on_owner(waiting, lookup)
    work.count(whole.bound_pods / 2)
    one_of_each = {pod.owner: pod for pod in (waiting, *whole.bound())}
    values = filter(None, (_on_owner(pod, lookup) for pod in one_of_each.values()))
    return max(sorted(values), key=lambda value: number(value) or math.inf, default=None)


def _on_source(group: Group, lookup: Lookup) -> str | None:
    """On the Workload, or the other scheduler's group, that it is derived from."""
    owner = group.owner if group.derived else None
    if owner and (kind := kind_of(owner.api_version, owner.kind)):
        found = lookup(group.ref._replace(kind=kind.name, name=owner.name))
        if isinstance(found, Workload | ForeignGroup) and found.uid == owner.uid:
            return found.recover_after
    return None


def _on_owner(pod: Pod, lookup: Lookup) -> str | None:
    """Or on the CronJob above that."""
    owner = owner_of(pod, lookup)
    if isinstance(owner, Job) and owner.recover_after is None and owner.owner:
        above = lookup(owner.owner.ref(pod.namespace))
        return above.recover_after if isinstance(above, CronJob) else None
    return owner.recover_after if owner else None
