"""The CRDs and the RBAC of a source tree."""

import json

import yaml

from tests.compat.facts import keys


def read(root):
    """The objects, without the descriptions that make up most of a CRD."""
    paths = [root / "manifests/namespace.yaml", root / "manifests/rbac.yaml", *sorted(root.glob("crds/*.yaml"))]
    objects = [each for path in paths for each in yaml.load_all(path.read_text(), yaml.CSafeLoader)]
    return json.loads(json.dumps(objects), object_hook=_without_description)


def _without_description(mapping):
    return {key: value for key, value in mapping.items() if key != "description" or not isinstance(value, str)}


def crd_fields(objects):
    return {
        fact
        for crd in objects
        if crd["kind"] == "CustomResourceDefinition"
        for version in crd["spec"]["versions"]
        for fact in keys(version["schema"], f"{crd['metadata']['name']}/{version['name']}")
        if ".properties." in fact and fact.endswith(".type is text")
    }


def rights(objects):
    """Each verb and resource that the roles allow."""
    rules = [rule for each in objects for rule in each.get("rules", ())]
    return {(verb, resource) for rule in rules for verb in rule["verbs"] for resource in rule["resources"]}


def without_crd_upgrades(objects):
    """As in a cluster whose admin applies crds/, so that the operator has to work with the CRDs that it finds."""

    def limited(rule):
        crds = rule["resources"] == ["customresourcedefinitions"]
        return rule | {"verbs": ["get", "list", "watch"]} if crds else rule

    return [each | {"rules": list(map(limited, each["rules"]))} if "rules" in each else each for each in objects]
