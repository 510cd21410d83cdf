"""The members of a home that have yet to come: its later stages, and what `minResources` asks for."""

from collections.abc import Iterator

from py_scheduler.engine.derived.wanted import Lookup
from py_scheduler.engine.groups.tree import Subtree, Tree
from py_scheduler.engine.vacancies import stages
from py_scheduler.engine.vacancies.home import Home
from py_scheduler.engine.vacancies.owners import owner_of, still_wants
from py_scheduler.engine.vacancies.stages import Part
from py_scheduler.engine.vacancies.vacancy import Vacancy
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import JOBSET, Pod


def expects_more(whole: Subtree, lookup: Lookup) -> bool:
    """Whether some of its pods are created only once others are bound."""
    group = whole.group
    if owner := group.made_for:
        return stages.is_staged(lookup(owner.ref(group.ref.namespace)))
    return bool(group.min_resources)


def parts_of(home: Home, whole: Subtree, member: Pod, lookup: Lookup, names: frozenset[str]) -> dict[Ref, Part]:
    """By leaf. They are worked out again only if something that they follow from has changed."""
    if not expects_more(whole, lookup):
        return {}
    owner, group = owner_of(member, lookup), whole.group
    if group.min_resources:
        key: object = group.uid, group.min_resources
    elif owner and still_wants(owner, member):
        stage = member.labels.get(JOBSET + "replicatedjob-name")
        key = group.ref, owner, stage, member.priority, member.scheduler, member.shape.tolerations
    else:
        return {}
    if key != home.parts_key:
        if owner and not group.min_resources:
            home.parts = stages.parts(owner, member, whole, lookup, names)
        else:
            home.parts = {group.ref: part} if (part := stages.pieces(whole, member)) else {}
        home.parts_key = key
    return home.parts


def missing(part: Part, tree: Tree, *, with_pending: bool = False) -> int:
    """How many more pods the part needs than are bound, or than are bound and pending."""
    leaf = tree.subtrees.get(part.position.leaf.ref)
    if leaf is None:
        return part.need
    members = leaf.members
    pending = list(members.pending.values()) if with_pending else []
    if wanted := leaf.group.min_resources:
        return stages.pieces_beyond(part, wanted, (*members.bound.values(), *members.succeeded.values(), *pending))
    return max(0, part.need - leaf.counted - len(pending))


def beyond(root: Subtree, parts: dict[Ref, Part], tree: Tree) -> Iterator[Vacancy]:
    """All that must run beside a root's own pods."""
    for ref, part in parts.items():
        leaf = tree.subtrees.get(ref)
        own = leaf is not None and (leaf is root or root in leaf.ancestors)
        guessed = leaf is not None and bool(leaf.group.min_resources)
        for pod in part.pods[: missing(part, tree, with_pending=own)]:
            yield Vacancy(pod, part.position, guessed=guessed)
