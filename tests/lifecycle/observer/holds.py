"""No room stays held for nobody: each vacancy in a status is a member that its gang lacks and may still get."""

from tests.lifecycle.observer.gangs import POD_GROUP, gang_of, size
from tests.lifecycle.observer.objects import has_condition, is_deleted, is_placed, name


def vacancies(group):
    return group.get("status", {}).get("vacancies", ())


def owner_of(state, group):
    """The Job, StatefulSet or Deployment that exists now and whose pods join the group."""
    references = {each["uid"] for each in group["metadata"].get("ownerReferences", ())}
    for kind in ("Job", "StatefulSet", "Deployment"):
        for owner in state.all(kind):
            named = owner["spec"]["template"].get("metadata", {}).get("labels", {}).get(POD_GROUP)
            if named == name(group) or owner["metadata"]["uid"] in references:
                return owner
    return None


def members(state, group):
    owner = owner_of(state, group)
    pods = state.all("Pod")
    if owner and group["metadata"].get("ownerReferences"):
        return [pod for pod in pods if state.owner(pod) is owner]
    return [pod for pod in pods if pod["metadata"].get("labels", {}).get(POD_GROUP) == name(group)]


def room_held_for_nobody(state):
    for group in state.all("PodGroup"):
        if (held := sum(each["pods"] for each in vacancies(group))) > (wanted := _wanted(state, group)):
            yield f"PodGroup {name(group)} has {held} vacancies, but only {wanted} of its members are to come"


def _wanted(state, group):
    owner, placed = owner_of(state, group), list(filter(is_placed, members(state, group)))
    minimum = group["spec"]["schedulingPolicy"]["gang"]["minCount"]
    if owner is None:
        return max(0, minimum - len(placed)) if any(not pod["metadata"].get("ownerReferences") for pod in placed) else 0
    if is_deleted(owner) or owner["spec"].get("suspend") or has_condition(owner, "Complete", "Failed"):
        return 0
    own = [pod for pod in placed if state.owner(pod) is owner]
    finished = gang.finished if own and (gang := gang_of(state, own[0])) else 0
    return max(0, min(minimum - finished, size(owner)) - len(own))
