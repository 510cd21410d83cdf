"""The one source of our three CustomResourceDefinitions. `make crds` writes them to crds/."""

from itertools import combinations_with_replacement
from typing import Any

from py_scheduler.kube.resources import COMPOSITE_POD_GROUPS, CRDS, POD_GROUPS, WORKLOADS, Resource
from py_scheduler.model import keys

Schema = dict[str, Any]

# Raise this in each release that changes a schema: an operator replaces only the CRDs of a lower revision.
REVISION = 2
REVISION_ANNOTATION = keys.PREFIX + "schema-revision"

MAX_LEVELS = 4
MAX_TEMPLATES = 8
LEAVES, COMPOSITES = "podGroupTemplates", "compositePodGroupTemplates"

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"


def _rule(rule: str, message: str) -> Schema:
    return {"rule": rule, "message": message}


def _with_rules(schema: Schema, *rules: Schema) -> Schema:
    return {**schema, "x-kubernetes-validations": [*schema.get("x-kubernetes-validations", ()), *rules]}


def _field(kind: str, description: str, **more: Any) -> Schema:
    return {"type": kind, "description": description, **more}


def _object(description: str, properties: dict[str, Schema] | None = None, *required: str) -> Schema:
    schema = _field("object", description)
    return (
        schema | ({"required": list(required)} if required else {}) | ({"properties": properties} if properties else {})
    )


def _keyed_list(description: str, items: Schema, key: str, **limits: int) -> Schema:
    keyed = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}
    return _field("array", description, **limits, **keyed, items=items)


def _name(description: str) -> Schema:
    return _field("string", description, maxLength=253, pattern=f"^{_SUBDOMAIN}$")


def _short_name(description: str) -> Schema:
    return _field("string", description, maxLength=63, pattern=f"^{_LABEL}$")


def _count(description: str, minimum: int = 0) -> Schema:
    return _field("integer", description, format="int32", minimum=minimum, maximum=2**31 - 1)


def _one_of(schema: Schema, first: str, second: str) -> Schema:
    return _with_rules(
        schema, _rule(f"has(self.{first}) != has(self.{second})", f"exactly one of {first} and {second} must be set")
    )


def _frozen(schema: Schema) -> Schema:
    """The object with every field immutable, but for those that hold a minimum and so have rules of their own."""
    properties = {
        name: field
        if name in ("name", "schedulingPolicy", LEAVES, COMPOSITES)
        else _with_rules(field, _rule("self == oldSelf", "field is immutable"))
        for name, field in schema["properties"].items()
    }
    presence = [
        _rule(f"has(self.{name}) == has(oldSelf.{name})", f"{name} is immutable")
        for name in properties
        if name not in schema.get("required", ())
    ]
    return _with_rules({**schema, "properties": properties}, *presence)


def _policy(*, leaf: bool) -> Schema:
    minimum, parts = ("minCount", "pods") if leaf else ("minGroupCount", "child groups")
    threshold = _count(f"How many {parts} must be placed together. It may be changed at any time.", minimum=1)
    choices = {
        "basic": _object(f"Place the {parts} independently of each other."),
        "gang": _object(f"Bind nothing until at least {minimum} {parts} fit.", {minimum: threshold}, minimum),
    }
    return _with_rules(
        _one_of(_object(f"How the {parts} are placed: exactly one of basic and gang.", choices), "basic", "gang"),
        _rule("has(self.gang) == has(oldSelf.gang)", "the choice between basic and gang is immutable"),
    )


def _constraints() -> Schema:
    pattern = f"^({_SUBDOMAIN}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?$"
    key = _field("string", f"A node label, such as {keys.ZONE}.", maxLength=317, pattern=pattern)
    level = _object("One level of the topology.", {"key": key}, "key")
    required = (
        "Keeps every pod below this group on nodes with one value of a label, inside the parent's domain. "
        "Nodes without the label are not used. At most one."
    )
    preferred = "Levels to keep the pods within if they fit, narrowest first. They never block the group. At most 4."
    return _object(
        "Where the group's pods may go, taken together.",
        {
            "topology": _field("array", required, maxItems=1, items=level),
            "preferredTopology": _field("array", preferred, maxItems=4, items=level),
        },
    )


def _claims() -> Schema:
    fields = {
        "name": _short_name("The claim's name within the group."),
        "resourceClaimName": _name("A ResourceClaim in the same namespace."),
        "resourceClaimTemplateName": _name("A ResourceClaimTemplate in the same namespace."),
    }
    claim = _one_of(_object("One shared claim.", fields, "name"), "resourceClaimName", "resourceClaimTemplateName")
    description = "Devices that the members share. They are not evaluated: a group that has any waits and says so."
    return _keyed_list(description, claim, "name", maxItems=4)


def _group_fields(*, leaf: bool) -> dict[str, Schema]:
    """What a group and its template have in common."""
    modes = {
        "single": _object(
            "Each pod may be preempted on its own." if leaf else "Each child may be preempted on its own."
        ),
        "all": _object("All pods below this group are preempted together or not at all."),
    }
    disruption = _object("The unit of preemption: exactly one of single, the default, and all.", modes)
    return {
        "schedulingPolicy": _policy(leaf=leaf),
        "schedulingConstraints": _constraints(),
        "disruptionMode": _one_of(disruption, "single", "all"),
        "priorityClassName": _name("A PriorityClass. On a root, the tree's unbound pods must have its priority."),
        "priority": _field(
            "integer",
            "On a root, the priority that the tree's unbound pods must have. Unset, the lowest of theirs counts.",
            format="int32",
            minimum=-(2**31),
            maximum=10**9,
        ),
        "preemptionPolicy": _field(
            "string",
            "Whether the tree may preempt pods of lower priority, which is the default.",
            maxLength=20,
            enum=["Never", "PreemptLowerPriority"],
        ),
        **({"resourceClaims": _claims()} if leaf else {}),
    }


def _templates(level: int) -> dict[str, Schema]:
    """The lists of templates at a level, the top being 1."""
    name = {"name": _short_name("The template's name, unique in the Workload.")}
    leaf = _object("The template of a PodGroup.", name | _group_fields(leaf=True), "name", "schedulingPolicy")
    lists = {LEAVES: _template_list("Templates of leaves, the groups that pods join.", leaf)}
    if level < MAX_LEVELS:
        children = _templates(level + 1)
        fields = name | _group_fields(leaf=False) | children
        composite = _with_rules(
            _object("The template of a CompositePodGroup.", fields, "name", "schedulingPolicy"),
            _rule(" || ".join(f"has(self.{child})" for child in children), "a composite needs at least one child"),
        )
        lists[COMPOSITES] = _template_list("Templates of composites, the groups of groups.", composite)
    return lists


def _template_list(description: str, template: Schema) -> Schema:
    return _with_rules(
        _keyed_list(description, _frozen(template), "name", minItems=1, maxItems=MAX_TEMPLATES),
        _rule(
            "self.size() == oldSelf.size() && self.all(t, oldSelf.exists(o, o.name == t.name))",
            "templates cannot be added, removed or renamed",
        ),
    )


def _unique_names() -> list[Schema]:
    """Rules against a name used twice, for each pair of levels that the server's cost budget allows.

    The lists' keys see to siblings. Pairs whose levels add up to more than 5 are left to the operator.
    """

    def every(path: tuple[str, ...], test: str) -> str:
        for depth in reversed(range(len(path))):
            templates = f"{f'a{depth - 1}' if depth else 'self'}.{path[depth]}"
            test = f"!has({templates}) || {templates}.all(a{depth}, {test})"
        return test

    def some(path: tuple[str, ...], test: str, outermost: str) -> str:
        for depth in reversed(range(len(path))):
            templates = f"{f'b{depth - 1}' if depth else 'self'}.{path[depth]}"
            test = f"has({templates}) && {templates}.{'exists' if depth else outermost}(b{depth}, {test})"
        return test

    paths = [(COMPOSITES,)] + [(*[COMPOSITES] * above, last) for above in (1, 2) for last in (LEAVES, COMPOSITES)]
    paths.append((*[COMPOSITES] * (MAX_LEVELS - 1), LEAVES))
    rules = []
    for one, other in combinations_with_replacement(paths, 2):
        if 2 < len(one) + len(other) <= 5:
            same = f"a{len(one) - 1}.name == b{len(other) - 1}.name"
            test = some(other, same, "exists_one") if one == other else f"!({some(other, same, 'exists')})"
            rules.append(_rule(every(one, test), "template names must be unique in the Workload"))
    return rules


def _workload_spec() -> Schema:
    controller = _object(
        "The object that this Workload belongs to. For display only.",
        {
            "apiGroup": _field("string", "Its API group; empty for the core group.", maxLength=253),
            "kind": _field("string", "Its kind.", minLength=1, maxLength=63),
            "name": _field("string", "Its name.", minLength=1, maxLength=253),
        },
        "kind",
        "name",
    )
    spec = _object(
        f"A tree of templates, at most {MAX_LEVELS} levels deep. Only the minimums may be changed.",
        {"controllerRef": controller, **_templates(1)},
    )
    return _with_rules(_frozen(_one_of(spec, LEAVES, COMPOSITES)), *_unique_names())


def _group_spec(*, leaf: bool) -> Schema:
    reference = _object(
        "The template that this group was made from. It is only a pointer: the group's own fields count.",
        {"workloadName": _name("A Workload in the same namespace."), "templateName": _short_name("A template in it.")},
        "workloadName",
        "templateName",
    )
    fields = {
        "parentCompositePodGroupName": _name("The CompositePodGroup above, in the same namespace. Unset on a root."),
        "workloadRef": reference,
        **_group_fields(leaf=leaf),
    }
    return _frozen(_object("What the group needs. Only the minimum may be changed.", fields, "schedulingPolicy"))


def _group_status(kind: str, *, leaf: bool) -> Schema:
    condition = _object(
        "One aspect of the group's state.",
        {
            "type": _field("string", f"Scheduled or {kind}InitiallyScheduled.", maxLength=316),
            "status": _field("string", "Whether it holds.", enum=["True", "False", "Unknown"]),
            "reason": _field("string", "The cause, in one CamelCase word.", minLength=1, maxLength=1024),
            "message": _field("string", "The cause, for people.", maxLength=32768),
            "lastTransitionTime": _field("string", "When the status last changed.", format="date-time"),
            "observedGeneration": _field("integer", "The generation that it describes.", format="int64", minimum=0),
        },
        *("type", "status", "reason", "message", "lastTransitionTime"),
    )
    reservation = {
        "nodes": _field("array", "The nodes whose room is collected.", items={"type": "string"}),
        "since": _field("string", "When the reservation began.", format="date-time"),
    }
    vacancy = {
        "pods": _count("How many members are missing."),
        "requests": _field("object", "What each of them asks for.", additionalProperties={"type": "string"}),
        "nodes": _field("array", "Where room is held, one entry for each member.", items={"type": "string"}),
        "priority": _field("integer", "Pods of a higher priority may take the room."),
        "until": _field("string", "When the hold ends. Unset for a later stage.", format="date-time"),
    }
    restarts = {
        "count": _count("How many there have been in a row."),
        "time": _field("string", "When the latest began.", format="date-time"),
        "age": _field("string", "The gang queues as if it had been created then.", format="date-time"),
    }
    phases = ["Pending", "Scheduled", "Degraded", "Finished", "Invalid"]
    fields = {
        "phase": _field("string", "The group's state in a word. The Scheduled condition says why.", enum=phases),
        "observedGeneration": _field("integer", "The generation that this status describes.", format="int64"),
        "conditions": _keyed_list(
            f"Scheduled holds the present reason. {kind}InitiallyScheduled stays true once the minimum was bound.",
            condition,
            "type",
        ),
        "policy": _field("string", "The scheduling policy, for display.", enum=["gang", "basic"]),
        "bound": _count("Members that are bound." if leaf else "Children that are satisfied."),
        "needed": _count("The minimum; 1 under the basic policy."),
        "total": _count("All members." if leaf else "All children."),
        "progress": _field("string", "bound/needed, for display."),
        "domain": _field(
            "object", "The chosen topology domain, by node label.", additionalProperties={"type": "string"}
        ),
        "reservation": _object("Set on a root that collects room as it comes free.", reservation),
        "vacancies": _field(
            "array", "Missing members for which room is held.", items=_object("Those that ask for the same.", vacancy)
        ),
        "restarts": _object("Set once the scheduler has restarted the gang to recover it.", restarts),
    }
    if leaf:
        lost = {
            "pods": _count("Members that were bound and have not been replaced."),
            "evicted": _field("boolean", "Whether the scheduler evicted them, and so holds no room for them."),
        }
        fields["lost"] = _object("Set while a gang that has run lacks members.", lost)
        fields["pending"] = _count("Members that wait for a node.")
        fields["succeeded"] = _count("Members of the present run that have succeeded, deleted since or not.")
        fields["run"] = _field("string", "The run that succeeded counts for: a controller and its restart attempt.")
    return _object("What the scheduler last saw. Only the scheduler writes it.", fields)


def _column(name: str, path: str, kind: str = "string", **more: int) -> Schema:
    return {"name": name, "type": kind, "jsonPath": path, **more}


def _definition(resource: Resource, short_name: str, schema: Schema, columns: list[Schema]) -> Schema:
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        **({"subresources": {"status": {}}} if "status" in schema["properties"] else {}),
        "additionalPrinterColumns": [*columns, _column("Age", ".metadata.creationTimestamp", "date")],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {
        "kind": resource.kind,
        "listKind": f"{resource.kind}List",
        "plural": resource.plural,
        "singular": resource.kind.lower(),
        "shortNames": [short_name],
        "categories": ["py-scheduler"],
    }
    return {
        "apiVersion": CRDS.api_version,
        "kind": CRDS.kind,
        "metadata": {"name": str(resource), "annotations": {REVISION_ANNOTATION: str(REVISION)}},
        "spec": {"group": resource.group, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def _top(description: str, **parts: Schema) -> Schema:
    header = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    return _object(description, header | parts, "spec")


def _group_definition(resource: Resource, short_name: str, description: str, *, leaf: bool) -> Schema:
    schema = _top(description, spec=_group_spec(leaf=leaf), status=_group_status(resource.kind, leaf=leaf))
    if not leaf:
        parent = "self.spec.parentCompositePodGroupName"
        rule = _rule(f"!has({parent}) || {parent} != self.metadata.name", "a group cannot be its own parent")
        schema = _with_rules(schema, rule)
    columns = [
        _column("Policy", ".status.policy"),
        _column("Parent", ".spec.parentCompositePodGroupName"),
        _column("Bound", ".status.progress"),
        _column("Phase", ".status.phase"),
        _column("Message", '.status.conditions[?(@.type=="Scheduled")].message', priority=1),
    ]
    return _definition(resource, short_name, schema, columns)


def definitions() -> dict[Resource, Schema]:
    workload = _top("The templates from which a workload's groups are made.", spec=_workload_spec())
    owner = [_column("Controller", ".spec.controllerRef.kind"), _column("Owner", ".spec.controllerRef.name")]
    return {
        WORKLOADS: _definition(WORKLOADS, "pywl", workload, owner),
        POD_GROUPS: _group_definition(POD_GROUPS, "pypg", "A leaf: pods that are placed together.", leaf=True),
        COMPOSITE_POD_GROUPS: _group_definition(
            COMPOSITE_POD_GROUPS, "pycpg", "A composite: groups that are placed together.", leaf=False
        ),
    }
