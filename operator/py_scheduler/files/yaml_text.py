"""YAML as kubectl reads it, from libyaml's events.

PyYAML's loaders won't do: they type scalars otherwise, let a duplicate key win, refuse an anchor that is defined again,
and put no limit on what aliases add.
"""

import re
from functools import cached_property
from typing import Any

import msgspec
import yaml

from py_scheduler.files import limits, scalars
from py_scheduler.model.errors import BadInput

Path = tuple[str | int, ...]

_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
# Advice for a syntax error, by what is written on its line or the line before.
_ADVICE = {
    r"(?m)^ *\t": "indent with spaces, not tabs",
    "\xa0": "replace the no-break space with an ordinary one",
    "(?m)^ *```": "remove the Markdown fence",
}


class YamlText:
    """The documents of a text, as `values`. Paths start with the index of a document."""

    def __init__(self, name: str, text: str, lines: dict[Path, int] | None = None) -> None:
        """Fills `lines`, if it is given, with the line of each path."""
        self.name, self._text, self._lines = name, text, lines
        self._next = yaml.CBaseLoader(text).get_event
        self._anchors: dict[str, Any] = {}
        self._allowance = min(limits.MAX_BYTES, limits.ALIAS_ALLOWANCE + limits.ALIAS_FACTOR * len(text))
        self._expansion = 0
        self.values: list[Any] = []
        try:
            for event in iter(self._next, None):
                if isinstance(event, yaml.DocumentStartEvent):
                    self.values.append(self._value(self._next(), (len(self.values),)))
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = text.encode().count(b"\n", 0, error.position) + 1
            raise BadInput(f"{name}:{line}: not YAML or JSON text: {error.reason}") from None

    def line(self, path: Path) -> int:
        """The line of the path, or of as much of it as is written in the file."""
        return self._all_lines.get(path) or self.line(path[:-1])

    @cached_property
    def _all_lines(self) -> dict[Path, int]:
        """From a second reading, since the lines take more memory than the values and are seldom needed."""
        lines: dict[Path, int] = {}
        YamlText(self.name, self._text, lines)
        return lines

    def _syntax_error(self, error: Any) -> BadInput:
        line, column = error.problem_mark.line + 1, error.problem_mark.column + 1
        if "nesting depth" in error.problem:  # libyaml looks ahead, so its own higher limit can come first
            return BadInput(f"{self.name}:{line}: {limits.TOO_DEEP}")
        cause = f"invalid YAML or JSON at column {column}: {error.problem}"
        if error.context_mark:
            cause += f" {error.context} that starts on line {error.context_mark.line + 1}"
        written = "\n".join(self._text.split("\n", line)[max(0, line - 2) : line])
        advice = [text for pattern, text in _ADVICE.items() if re.search(pattern, written)]
        if "block" in cause or "not allowed in this context" in cause:
            advice.append("check the indentation")
        return BadInput("; ".join([f"{self.name}:{line}: {cause}", *advice[:1]]))

    def _mistake(self, event: Any, cause: str) -> BadInput:
        return BadInput(f"{self.name}:{event.start_mark.line + 1}: {cause}")

    def _value(self, event: Any, path: Path) -> Any:
        if self._lines is not None:
            self._lines.setdefault(path, event.start_mark.line + 1)
        if type(event) is yaml.AliasEvent:
            return self._alias(event, path)
        self._anchors.pop(event.anchor, None)
        value = self._scalar(event) if type(event) is yaml.ScalarEvent else self._collection(event, path)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _alias(self, event: Any, path: Path) -> Any:
        """A copy, so that changing one use of an anchor never changes another."""
        if event.anchor not in self._anchors:
            raise self._mistake(event, f"the alias *{event.anchor} has no complete anchor &{event.anchor} before it")
        encoded = msgspec.json.encode(self._anchors[event.anchor])
        self._expansion += len(encoded)
        if self._expansion > self._allowance:
            raise self._mistake(event, f"aliases expand to more than the limit of {self._allowance:,} characters")
        if len(path) - 1 + limits.depth(self._anchors[event.anchor]) > limits.MAX_DEPTH:
            raise self._mistake(event, limits.TOO_DEEP)
        return msgspec.json.decode(encoded)

    def _scalar(self, event: Any) -> Any:
        if (event.tag is None and event.style) or event.tag in ("!", f"{_TAG}str", f"{_TAG}timestamp"):
            return event.value
        try:
            value = scalars.resolve(event.value)
        except ValueError as error:
            raise self._mistake(event, str(error)) from None
        if event.tag and type(value) not in _TAGGED_TYPES.get(event.tag.removeprefix(_TAG), ()):
            raise self._mistake(event, f"cannot read {event.value!r} with the tag {event.tag.replace(_TAG, '!!')}")
        return value

    def _collection(self, start: Any, path: Path) -> Any:
        if start.tag not in (None, "!", f"{_TAG}map", f"{_TAG}seq"):
            raise self._mistake(start, f"cannot read the tag {start.tag.replace(_TAG, '!!')}")
        if len(path) > limits.MAX_DEPTH:
            raise self._mistake(start, limits.TOO_DEEP)
        if type(start) is yaml.MappingStartEvent:
            return self._mapping(start, path)
        values: list[Any] = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            values.append(self._value(event, (*path, len(values))))
        return values

    def _mapping(self, start: Any, path: Path) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._value(event, (*path, getattr(event, "value", "")))
            if key is None or isinstance(key, dict | list):
                raise self._mistake(event, "a key must be text; is this a template that was not rendered?")
            key = key if isinstance(key, str) else str(key).lower()
            value = self._value(self._next(), (*path, key))
            if key == "<<" and not getattr(event, "style", None):
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._mistake(event, "<< takes a mapping or a list of mappings")
                    # YAML lets the mapping's own key win here, and kubectl the merged one.
                    if disputed := [name for name in own if name in source and own[name] != source[name]]:
                        raise self._mistake(event, f"<< would override {disputed[0]!r} in kubectl; put << first")
                    merged |= source
            elif key in own:
                hint = "; is a --- missing between two documents?" if len(path) == 1 and key == "apiVersion" else ""
                raise self._mistake(event, f"duplicate key {key!r}{hint}")
            elif key.startswith("\xa0"):
                raise self._mistake(event, "indented with no-break spaces; replace them with ordinary spaces")
            elif value is None and start.flow_style and key[:1].isdigit():
                raise self._mistake(event, f"{key!r} after a comma is a key with no value; write decimals like 1.5")
            else:
                own[key] = value
        return merged | own
