"""Facts about JSON values, and the comparison of facts."""

import json

_TYPES = {dict: "an object", list: "a list", str: "text", int: "a number", float: "a number", bool: "a boolean"}


def keys(value, path):
    """The path and the type of everything in a JSON value."""
    yield f"{path} is {_TYPES.get(type(value), 'null')}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from keys(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")


def snapshot_keys(text):
    return {fact for item in json.loads(text)["items"] for fact in keys(item, f"snapshot {item['kind']}")}


def require(released, present):
    __tracebackhide__ = True
    assert released, "there is nothing to compare with"
    lost = sorted(set(released) - set(present))
    assert not lost, "true of the release, and no longer:\n  " + "\n  ".join(lost)
