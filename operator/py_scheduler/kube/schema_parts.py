"""What the schemas of our CustomResourceDefinitions are built from."""

from typing import Any

from py_scheduler.kube.resources import CRDS, Resource
from py_scheduler.model import keys

Schema = dict[str, Any]

# Raise this in each release that changes a schema: an operator replaces only the CRDs of a lower revision.
REVISION = 2
REVISION_ANNOTATION = keys.PREFIX + "schema-revision"

LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
SUBDOMAIN = rf"{LABEL}(\.{LABEL})*"


def rule(rule: str, message: str) -> Schema:
    return {"rule": rule, "message": message}


def with_rules(schema: Schema, *rules: Schema) -> Schema:
    return {**schema, "x-kubernetes-validations": [*schema.get("x-kubernetes-validations", ()), *rules]}


def field_of(kind: str, description: str, **more: Any) -> Schema:
    return {"type": kind, "description": description, **more}


def object_of(description: str, properties: dict[str, Schema] | None = None, *required: str) -> Schema:
    schema = field_of("object", description)
    return (
        schema | ({"required": list(required)} if required else {}) | ({"properties": properties} if properties else {})
    )


def keyed_list(description: str, items: Schema, key: str, **limits: int) -> Schema:
    keyed = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}
    return field_of("array", description, **limits, **keyed, items=items)


def name_field(description: str) -> Schema:
    return field_of("string", description, maxLength=253, pattern=f"^{SUBDOMAIN}$")


def short_name_field(description: str) -> Schema:
    return field_of("string", description, maxLength=63, pattern=f"^{LABEL}$")


def count_field(description: str, minimum: int = 0) -> Schema:
    return field_of("integer", description, format="int32", minimum=minimum, maximum=2**31 - 1)


def column(name: str, path: str, kind: str = "string", **more: int) -> Schema:
    return {"name": name, "type": kind, "jsonPath": path, **more}


def definition(resource: Resource, short_name: str, schema: Schema, columns: list[Schema]) -> Schema:
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        **({"subresources": {"status": {}}} if "status" in schema["properties"] else {}),
        "additionalPrinterColumns": [*columns, column("Age", ".metadata.creationTimestamp", "date")],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {
        "kind": resource.kind,
        "listKind": f"{resource.kind}List",
        "plural": resource.plural,
        "singular": resource.kind.lower(),
        "shortNames": [short_name],
        **({"categories": ["py-scheduler"]} if resource.namespaced else {}),
    }
    return {
        "apiVersion": CRDS.api_version,
        "kind": CRDS.kind,
        "metadata": {"name": str(resource), "annotations": {REVISION_ANNOTATION: str(REVISION)}},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": names,
            "versions": [version],
        },
    }


def top(description: str, **parts: Schema) -> Schema:
    header = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    return object_of(description, header | parts, "spec")


def condition_of(types: str) -> Schema:
    return object_of(
        "One aspect of its state.",
        {
            "type": field_of("string", types, maxLength=316),
            "status": field_of("string", "Whether it holds.", enum=["True", "False", "Unknown"]),
            "reason": field_of("string", "The cause, in one CamelCase word.", minLength=1, maxLength=1024),
            "message": field_of("string", "The cause, for people.", maxLength=32768),
            "lastTransitionTime": field_of("string", "When the status last changed.", format="date-time"),
            "observedGeneration": field_of("integer", "The generation that it describes.", format="int64", minimum=0),
        },
        *("type", "status", "reason", "message", "lastTransitionTime"),
    )
