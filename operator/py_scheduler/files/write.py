"""Objects as text that kubectl reads back to the same values."""

import json
from collections.abc import Sequence
from typing import Any

import yaml

from py_scheduler.files.scalars import needs_quotes


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = '"' if needs_quotes(text) else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(objects: Sequence[dict[str, Any]]) -> str:
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def as_json(objects: Sequence[dict[str, Any]]) -> str:
    """One object as itself, and any other number of them as a List."""
    value = objects[0] if len(objects) == 1 else {"apiVersion": "v1", "kind": "List", "items": list(objects)}
    return json.dumps(value, indent=2) + "\n"
