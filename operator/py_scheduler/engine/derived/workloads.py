"""The groups of a pod that names a Workload and a leaf template."""

from collections.abc import Collection, Iterator

from py_scheduler.engine.derived.wanted import Blueprint, Lookup, Source, Unresolved, Wanted
from py_scheduler.engine.verdicts.facts import Reason
from py_scheduler.model import keys
from py_scheduler.model.groups import LEAF
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.text import counted
from py_scheduler.model.workloads import NATIVE_WORKLOAD, WORKLOAD, Template, Workload

LISTED_TEMPLATES = 8


def from_workload(pod: Pod, lookup: Lookup) -> Blueprint | Unresolved:
    name, template, key = (pod.value(key) or "" for key in (keys.WORKLOAD, keys.TEMPLATE, keys.REPLICA_KEY))
    kinds = (WORKLOAD, NATIVE_WORKLOAD)
    if not name and (native := pod.workload_ref):
        name, template, kinds = native.name, native.pod_group, (NATIVE_WORKLOAD, WORKLOAD)
        key = native.pod_group_replica_key.replace(".", "_") or keys.NO_REPLICA_KEY
    if not name:
        return Unresolved(f"The pod has {keys.TEMPLATE} but no {keys.WORKLOAD}; add it.", Reason.INVALID)
    workload = lookup(Ref(kinds[0], pod.namespace, name)) or lookup(Ref(kinds[1], pod.namespace, name))
    if not isinstance(workload, Workload):
        return Unresolved(f"Workload {name} doesn't exist.")
    source = Source(workload.ref, workload.uid, workload.api_version)
    if workload.deleting:
        return source.leaving()
    if workload.problem:
        return source.invalid(workload.problem)
    path = workload.paths.get(template)
    if path is None or path[-1].kind != LEAF:
        return _no_such_leaf(workload, template)
    parts = key.split(".")
    if len(parts) > len(path):
        message = f"The replica key {key} has {len(parts)} parts, but {template} is {counted(len(path), 'level')} deep."
        return Unresolved(message, Reason.INVALID)
    parts += [""] * (len(path) - len(parts))
    group = _copy(source, None, path[0], parts[0])
    for level, part in zip(path[1:], parts[1:], strict=True):
        group = _copy(source, group, level, part)
    return Blueprint(group)


def unnamed(groups: Collection[Wanted]) -> Iterator[Wanted]:
    """The first copy of each template that no pod has named yet, so that an instance shows what it still lacks."""
    named = {(group.parent.ref, group.template.name) for group in groups if group.parent and group.template}
    stack = list(groups)
    while stack:
        parent = stack.pop()
        for template in parent.template.children if parent.template else ():
            if (parent.ref, template.name) not in named:
                stack.append(_copy(parent.source, parent, template, ""))
                yield stack[-1]


def _copy(source: Source, parent: Wanted | None, template: Template, part: str) -> Wanted:
    fields = {"workloadRef": {"workloadName": source.ref.name, "templateName": template.name}, **template.fields}
    parts = (template.name, part or "0")
    return Wanted(source, parent, template.kind, parts, template.minimum, fields, template=template)


def _no_such_leaf(workload: Workload, template: str) -> Unresolved:
    leaves = [name for name, path in workload.paths.items() if path[-1].kind == LEAF]
    choice = ", ".join(leaves[:LISTED_TEMPLATES]) + (", ..." if leaves[LISTED_TEMPLATES:] else "")
    name = workload.ref.name
    if not template:
        return Unresolved(
            f"The pod names Workload {name} but no {keys.TEMPLATE}; choose from {choice}.", Reason.INVALID
        )
    return Unresolved(f"Workload {name} has no leaf template {template}; it has {choice or 'none'}.")
