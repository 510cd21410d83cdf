"""The CustomResourceDefinition of FairQueue."""

from py_scheduler.kube.resources import FAIR_QUEUES
from py_scheduler.kube.schema_parts import (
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
    top,
    with_rules,
)
from py_scheduler.model.fair_queues import MIN_RUNTIME_SECONDS, PERCENTAGE

MAX_QUOTAS = 64
_QUANTITY = r"([0-9]+([.][0-9]*)?|[.][0-9]+)([eE][0-9]{1,2}|[KMGTPE]i|[mkMGTPE])?"


def _amount(description: str) -> Schema:
    return {
        "description": f"{description} A quantity, or a percentage of the cluster such as 25%.",
        "x-kubernetes-int-or-string": True,
        "minimum": 0,
        "maxLength": 32,
        "pattern": f"^({_QUANTITY}|{PERCENTAGE})$",
    }


def _quotas() -> Schema:
    fields = {
        "resource": field_of("string", "Such as nvidia.com/gpu or cpu.", minLength=1, maxLength=317),
        "model": field_of("string", "A value of the nodes' model label. Empty for all.", maxLength=63, default=""),
        "guaranteed": _amount("What the queue can always take back from others."),
        "limit": _amount("The most that the queue may use."),
    }
    low, high = "string(self.guaranteed)", "string(self.limit)"
    in_order = (
        f"!has(self.guaranteed) || !has(self.limit) || {low}.endsWith('%') != {high}.endsWith('%') || "
        f"quantity({low}.replace('%', '')).compareTo(quantity({high}.replace('%', ''))) <= 0"
    )
    quota = with_rules(object_of("Of one resource.", fields, "resource"), rule(in_order, "guaranteed is above limit"))
    quotas = keyed_list("Accelerators are shared even if no queue names them.", quota, "resource", maxItems=MAX_QUOTAS)
    return quotas | {"x-kubernetes-list-map-keys": ["resource", "model"]}


def _selector() -> Schema:
    text = {"type": "string", "maxLength": 63}
    requirement = object_of(
        "One requirement.",
        {
            "key": field_of("string", "A label.", minLength=1, maxLength=317),
            "operator": field_of(
                "string", "How it is tested.", maxLength=12, enum=["In", "NotIn", "Exists", "DoesNotExist"]
            ),
            "values": field_of("array", "For In and NotIn.", maxItems=1024, items=text),
        },
        *("key", "operator"),
    )
    with_values = "(self.operator in ['In', 'NotIn']) == (has(self.values) && self.values.size() > 0)"
    requirement = with_rules(requirement, rule(with_values, "In and NotIn need values, and the others take none"))
    return object_of(
        "The namespaces that may use the queue. Empty is all of them, and absent is none.",
        {
            "matchLabels": field_of("object", "Labels that must all be there.", additionalProperties=text),
            "matchExpressions": field_of("array", "Requirements that must all hold.", maxItems=64, items=requirement),
        },
    )


def _spec() -> Schema:
    weight = field_of("number", "Its part of what guarantees leave over.", maximum=10**6, default=1)
    runtime = "For how long its work runs before other queues may reclaim it. Inherited, and else"
    return object_of(
        "What the queue gets. All of it may be changed.",
        {
            "parent": name_field("The FairQueue above. Work goes only in queues with none below them."),
            "namespaceSelector": _selector(),
            "weight": with_rules(weight, rule("self >= 0.001", "must be at least 0.001")),
            "minRuntimeSeconds": count_field(f"{runtime} {MIN_RUNTIME_SECONDS}."),
            "quotas": _quotas(),
        },
    )


def _status() -> Schema:
    texts = {
        "resource": "The resource.",
        "model": "The model, if this is about one.",
        "guaranteed": "The guarantee, as an amount.",
        "limit": "The limit, as an amount.",
        "entitled": "What it may keep, or take back, given the demand of all queues.",
        "used": "What its running pods ask for.",
        "borrowed": "What it uses beyond its entitlement.",
        "waiting": "What its waiting work asks for, if that could ever fit.",
    }
    share = object_of("Of one resource or model.", {name: field_of("string", text) for name, text in texts.items()})
    history = {
        "use": field_of("number", "The decayed mean of the part of the cluster that it used beyond its guarantee."),
        "time": field_of("string", "When that was last worked out.", format="date-time"),
    }
    return object_of(
        "What the scheduler last saw. Only the scheduler writes it.",
        {
            "observedGeneration": field_of("integer", "The generation that this status describes.", format="int64"),
            "conditions": keyed_list("Ready says whether the queue is in order.", condition_of("Ready."), "type"),
            "shares": field_of("array", "Accelerators come first.", items=share),
            "effectiveWeight": field_of("string", "The weight, lowered by past use."),
            "history": object_of("Past use.", history, "use", "time"),
        },
    )


def queue_definition() -> Schema:
    schema = with_rules(
        top("A team's share of the cluster.", spec=_spec(), status=_status()),
        rule("!has(self.spec.parent) || self.spec.parent != self.metadata.name", "a queue cannot be its own parent"),
    )
    ready = '.status.conditions[?(@.type=="Ready")]'
    shares = ("Resource", "Guaranteed", "Entitled", "Used", "Waiting")
    columns = [
        column("Parent", ".spec.parent"),
        column("Weight", ".spec.weight", "number"),
        *(column(name, f".status.shares[0].{name.lower()}") for name in shares),
        column("State", f"{ready}.reason"),
        column("Message", f"{ready}.message", priority=1),
    ]
    return definition(FAIR_QUEUES, "pyq", schema, columns)
