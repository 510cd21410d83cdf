"""The one source of our CustomResourceDefinitions. `make crds` writes them to crds/."""

from itertools import combinations_with_replacement

from py_scheduler.kube.queue_schema import queue_definition
from py_scheduler.kube.resources import COMPOSITE_POD_GROUPS, FAIR_QUEUES, POD_GROUPS, WORKLOADS, Resource
from py_scheduler.kube.schema_parts import (
    SUBDOMAIN,
    Schema,
    column,
    condition_of,
    count_field,
    definition,
    field_of,
    keyed_list,
    name_field,
    object_of,
    rule,
    short_name_field,
    top,
    with_rules,
)
from py_scheduler.model import keys
from py_scheduler.model.groups import BOUND, GUESS

MAX_LEVELS = 4
MAX_TEMPLATES = 8
LEAVES, COMPOSITES = "podGroupTemplates", "compositePodGroupTemplates"


def _one_of(schema: Schema, first: str, second: str) -> Schema:
    return with_rules(
        schema, rule(f"has(self.{first}) != has(self.{second})", f"exactly one of {first} and {second} must be set")
    )


def _frozen(schema: Schema) -> Schema:
    """The object with every field immutable, but for those that hold a minimum and so have rules of their own."""
    properties = {
        name: field
        if name in ("name", "schedulingPolicy", LEAVES, COMPOSITES)
        else with_rules(field, rule("self == oldSelf", "field is immutable"))
        for name, field in schema["properties"].items()
    }
    presence = [
        rule(f"has(self.{name}) == has(oldSelf.{name})", f"{name} is immutable")
        for name in properties
        if name not in schema.get("required", ())
    ]
    return with_rules({**schema, "properties": properties}, *presence)


def _policy(*, leaf: bool) -> Schema:
    minimum, parts = ("minCount", "pods") if leaf else ("minGroupCount", "child groups")
    threshold = count_field(f"How many {parts} must be placed together. It may be changed at any time.", minimum=1)
    choices = {
        "basic": object_of(f"Place the {parts} independently of each other."),
        "gang": object_of(f"Bind nothing until at least {minimum} {parts} fit.", {minimum: threshold}, minimum),
    }
    return with_rules(
        _one_of(object_of(f"How the {parts} are placed: exactly one of basic and gang.", choices), "basic", "gang"),
        rule("has(self.gang) == has(oldSelf.gang)", "the choice between basic and gang is immutable"),
    )


def _constraints() -> Schema:
    pattern = f"^({SUBDOMAIN}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?$"
    key = field_of("string", f"A node label, such as {keys.ZONE}.", maxLength=317, pattern=pattern)
    level = object_of("One level of the topology.", {"key": key}, "key")
    required = (
        "Keeps every pod below this group on nodes with one value of a label, inside the parent's domain. "
        "Nodes without the label are not used. At most one."
    )
    preferred = "Levels to keep the pods within if they fit, narrowest first. They never block the group. At most 4."
    return object_of(
        "Where the group's pods may go, taken together.",
        {
            "topology": field_of("array", required, maxItems=1, items=level),
            "preferredTopology": field_of("array", preferred, maxItems=4, items=level),
        },
    )


def _claims() -> Schema:
    fields = {
        "name": short_name_field("The claim's name within the group."),
        "resourceClaimName": name_field("A ResourceClaim in the same namespace."),
        "resourceClaimTemplateName": name_field("A ResourceClaimTemplate in the same namespace."),
    }
    claim = _one_of(object_of("One shared claim.", fields, "name"), "resourceClaimName", "resourceClaimTemplateName")
    description = "Devices that the members share. The pods must name the claim too. A group with a template waits."
    return keyed_list(description, claim, "name", maxItems=4)


def _group_fields(*, leaf: bool) -> dict[str, Schema]:
    """What a group and its template have in common."""
    modes = {
        "single": object_of(
            "Each pod may be preempted on its own." if leaf else "Each child may be preempted on its own."
        ),
        "all": object_of("All pods below this group are preempted together or not at all."),
    }
    disruption = object_of("The unit of preemption: exactly one of single, the default, and all.", modes)
    return {
        "schedulingPolicy": _policy(leaf=leaf),
        "schedulingConstraints": _constraints(),
        "disruptionMode": _one_of(disruption, "single", "all"),
        "priorityClassName": name_field("A PriorityClass. On a root, the tree's unbound pods must have its priority."),
        "priority": field_of(
            "integer",
            "On a root, the priority that the tree's unbound pods must have. Unset, the lowest of theirs counts.",
            format="int32",
            minimum=-(2**31),
            maximum=10**9,
        ),
        "preemptionPolicy": field_of(
            "string",
            "Whether the tree may preempt pods of lower priority, which is the default.",
            maxLength=20,
            enum=["Never", "PreemptLowerPriority"],
        ),
        **({"resourceClaims": _claims()} if leaf else {}),
    }


def _templates(level: int) -> dict[str, Schema]:
    """The lists of templates at a level, the top being 1."""
    name = {"name": short_name_field("The template's name, unique in the Workload.")}
    leaf = object_of("The template of a PodGroup.", name | _group_fields(leaf=True), "name", "schedulingPolicy")
    lists = {LEAVES: _template_list("Templates of leaves, the groups that pods join.", leaf)}
    if level < MAX_LEVELS:
        children = _templates(level + 1)
        fields = name | _group_fields(leaf=False) | children
        composite = with_rules(
            object_of("The template of a CompositePodGroup.", fields, "name", "schedulingPolicy"),
            rule(" || ".join(f"has(self.{child})" for child in children), "a composite needs at least one child"),
        )
        lists[COMPOSITES] = _template_list("Templates of composites, the groups of groups.", composite)
    return lists


def _template_list(description: str, template: Schema) -> Schema:
    return with_rules(
        keyed_list(description, _frozen(template), "name", minItems=1, maxItems=MAX_TEMPLATES),
        rule(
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
            rules.append(rule(every(one, test), "template names must be unique in the Workload"))
    return rules


def _workload_spec() -> Schema:
    controller = object_of(
        "The object that this Workload belongs to. For display only.",
        {
            "apiGroup": field_of("string", "Its API group; empty for the core group.", maxLength=253),
            "kind": field_of("string", "Its kind.", minLength=1, maxLength=63),
            "name": field_of("string", "Its name.", minLength=1, maxLength=253),
        },
        "kind",
        "name",
    )
    spec = object_of(
        f"A tree of templates, at most {MAX_LEVELS} levels deep. Only the minimums may be changed.",
        {"controllerRef": controller, **_templates(1)},
    )
    return with_rules(_frozen(_one_of(spec, LEAVES, COMPOSITES)), *_unique_names())


def _group_spec(*, leaf: bool) -> Schema:
    reference = object_of(
        "The template that this group was made from. It is only a pointer: the group's own fields count.",
        {
            "workloadName": name_field("A Workload in the same namespace."),
            "templateName": short_name_field("A template in it."),
        },
        "workloadName",
        "templateName",
    )
    fields = {
        "parentCompositePodGroupName": name_field(
            "The CompositePodGroup above, in the same namespace. Unset on a root."
        ),
        "workloadRef": reference,
        **_group_fields(leaf=leaf),
    }
    return _frozen(object_of("What the group needs. Only the minimum may be changed.", fields, "schedulingPolicy"))


def _group_status(kind: str, *, leaf: bool) -> Schema:
    condition = condition_of(f"Scheduled or {kind}InitiallyScheduled.")
    reservation = {
        "nodes": field_of("array", "The nodes whose room is collected.", items={"type": "string"}),
        "since": field_of("string", "When the reservation began.", format="date-time"),
    }
    estimate = {
        "time": field_of("string", "It starts later if work that is ahead of it takes the room.", format="date-time"),
        "basis": field_of("string", "Bound if all those pods have deadlines, else Guess.", enum=[BOUND, GUESS]),
    }
    vacancy = {
        "pods": count_field("How many members are missing."),
        "requests": field_of("object", "What each of them asks for.", additionalProperties={"type": "string"}),
        "nodes": field_of("array", "Where room is held, one entry for each member.", items={"type": "string"}),
        "priority": field_of("integer", "Pods of a higher priority may take the room."),
        "until": field_of("string", "When the hold ends. Unset for a later stage.", format="date-time"),
    }
    restarts = {
        "count": count_field("How many there have been in a row."),
        "time": field_of("string", "When the latest began.", format="date-time"),
        "age": field_of("string", "The gang queues as if it had been created then.", format="date-time"),
    }
    phases = ["Pending", "Scheduled", "Degraded", "Finished", "Invalid"]
    fields = {
        "phase": field_of("string", "The group's state in a word. The Scheduled condition says why.", enum=phases),
        "observedGeneration": field_of("integer", "The generation that this status describes.", format="int64"),
        "conditions": keyed_list(
            f"Scheduled holds the present reason. {kind}InitiallyScheduled stays true once the minimum was bound.",
            condition,
            "type",
        ),
        "policy": field_of("string", "The scheduling policy, for display.", enum=["gang", "basic"]),
        "bound": count_field("Members that are bound." if leaf else "Children that are satisfied."),
        "needed": count_field("The minimum; 1 under the basic policy."),
        "total": count_field("All members." if leaf else "All children."),
        "progress": field_of("string", "bound/needed, for display."),
        "domain": field_of(
            "object", "The chosen topology domain, by node label.", additionalProperties={"type": "string"}
        ),
        "queuePosition": count_field("On a root that waits: its place in its queue, from 1. It lags in a long queue."),
        "estimatedStart": object_of("On a root that reserves room: when the last pod in its way should end.", estimate),
        "reservation": object_of("Set on a root that collects room as it comes free.", reservation),
        "vacancies": field_of(
            "array", "Missing members for which room is held.", items=object_of("Those that ask for the same.", vacancy)
        ),
        "restarts": object_of("Set once the scheduler has restarted the gang to recover it.", restarts),
    }
    if leaf:
        lost = {
            "pods": count_field("Members that were bound and have not been replaced."),
            "evicted": field_of("boolean", "Whether the scheduler evicted them, and so holds no room for them."),
        }
        fields["lost"] = object_of("Set while a gang that has run lacks members.", lost)
        fields["pending"] = count_field("Members that wait for a node.")
        fields["succeeded"] = count_field("Members of the present run that have succeeded, deleted since or not.")
        fields["run"] = field_of("string", "The run that succeeded counts for: a controller and its restart attempt.")
    return object_of("What the scheduler last saw. Only the scheduler writes it.", fields)


def _group_definition(resource: Resource, short_name: str, description: str, *, leaf: bool) -> Schema:
    schema = top(description, spec=_group_spec(leaf=leaf), status=_group_status(resource.kind, leaf=leaf))
    if not leaf:
        parent = "self.spec.parentCompositePodGroupName"
        own_parent = rule(f"!has({parent}) || {parent} != self.metadata.name", "a group cannot be its own parent")
        schema = with_rules(schema, own_parent)
    columns = [
        column("Policy", ".status.policy"),
        column("Parent", ".spec.parentCompositePodGroupName"),
        column("Bound", ".status.progress"),
        column("Phase", ".status.phase"),
        *([column("Waiting", ".status.pending") | {"type": "integer"}] if leaf else []),
        column("Position", ".status.queuePosition") | {"type": "integer"},
        column("Est-Start", ".status.estimatedStart.time"),
        column("Basis", ".status.estimatedStart.basis", priority=1),
        column("Message", '.status.conditions[?(@.type=="Scheduled")].message', priority=1),
    ]
    return definition(resource, short_name, schema, columns)


def definitions() -> dict[Resource, Schema]:
    workload = top("The templates from which a workload's groups are made.", spec=_workload_spec())
    owner = [column("Controller", ".spec.controllerRef.kind"), column("Owner", ".spec.controllerRef.name")]
    return {
        WORKLOADS: definition(WORKLOADS, "pywl", workload, owner),
        POD_GROUPS: _group_definition(POD_GROUPS, "pypg", "A leaf: pods that are placed together.", leaf=True),
        COMPOSITE_POD_GROUPS: _group_definition(
            COMPOSITE_POD_GROUPS, "pycpg", "A composite: groups that are placed together.", leaf=False
        ),
        FAIR_QUEUES: queue_definition(),
    }
