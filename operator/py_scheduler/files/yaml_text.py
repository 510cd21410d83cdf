"""YAML, built straight from libyaml's events so that each limit is checked before the work that it prevents."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import yaml

from py_scheduler.files import limits, scalars
from py_scheduler.model.errors import BadInput

Path = tuple[str | int, ...]

_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES: dict[str, tuple[type, ...]] = {
    f"{_TAG}int": (int,),
    f"{_TAG}float": (int, float),
    f"{_TAG}bool": (bool,),
    f"{_TAG}null": (type(None),),
}
_STARTS = (yaml.MappingStartEvent, yaml.SequenceStartEvent)
_ENDS = (yaml.MappingEndEvent, yaml.SequenceEndEvent)


def _events(text: str) -> Iterator[Any]:
    return iter(yaml.CBaseLoader(text).get_event, None)


class YamlText:
    """The documents of one file, as `values`. Paths start with the index of a document."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self._text = text
        builder = _Builder(name, text)
        try:
            self.values = builder.documents()
        except yaml.MarkedYAMLError as error:
            raise BadInput(self._syntax_error(error)) from None
        except yaml.reader.ReaderError as error:
            line = text.encode()[: error.position].count(b"\n") + 1
            raise BadInput(f"{name}:{line}: not YAML or JSON text: {error.reason}") from None
        self._lines = builder.lines

    def line(self, path: Path) -> int:
        """The line of the path, or of as much of it as is written in the file."""
        if path not in self._lines:
            self._lines[path] = _search(_events(self._text), path)
        return self._lines[path]

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> str:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, so its own higher limit can come first
            return f"{self.name}:{line}: {limits.TOO_DEEP}"
        message = f"{self.name}:{line}: invalid YAML: {error.problem}"
        if error.context and error.context_mark:
            message += f" {error.context} that starts on line {error.context_mark.line + 1}"
        lines = self._text.split("\n", line)[max(0, line - 2) : line]
        written = lines[-1] if lines else ""
        if "\t" in written[: len(written) - len(written.lstrip())]:
            return f"{message}; indent with spaces, not tabs"
        if "\xa0" in "".join(lines):
            return f"{message}; replace the no-break space with an ordinary one"
        if written.startswith("```"):
            return f"{message}; remove the Markdown fence"
        if "block" in message or "not allowed in this context" in message:
            return f"{message}; check the indentation"
        return message


def _search(events: Iterator[Any], path: Path) -> int:
    def skip(event: Any) -> None:
        depth = int(isinstance(event, _STARTS))
        while depth:
            event = next(events)
            depth += isinstance(event, _STARTS) - isinstance(event, _ENDS)

    events = (event for event in events if not isinstance(event, yaml.DocumentStartEvent | yaml.DocumentEndEvent))
    container, line = next(events), 1
    for step in path:
        if not isinstance(container, (*_STARTS, yaml.StreamStartEvent)):
            break
        keyed = isinstance(container, yaml.MappingStartEvent)
        for index, event in enumerate(events):
            if isinstance(event, (*_ENDS, yaml.StreamEndEvent)):
                return line
            value = next(events) if keyed else event
            if step == (getattr(event, "value", None) if keyed else index):
                container, line = value, event.start_mark.line + 1
                break
            skip(value)
    return line


@dataclass(slots=True)
class _Anchored:
    value: Any
    size: int  # in characters, with aliases expanded
    height: int


@dataclass
class _Builder:
    name: str
    text: str
    lines: dict[Path, int] = field(default_factory=dict)  # of documents and of their items
    anchors: dict[str, _Anchored] = field(default_factory=dict)
    expansion: int = 0
    deepest: int = 0
    index: int = 0

    def __post_init__(self) -> None:
        self.next = _events(self.text).__next__
        self.allowance = min(limits.MAX_BYTES, limits.ALIAS_ALLOWANCE + limits.ALIAS_FACTOR * len(self.text))

    def documents(self) -> list[Any]:
        values: list[Any] = []
        while not isinstance(event := self.next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                self.index = len(values)
                root = self.next()
                self.lines[self.index,] = root.start_mark.line + 1
                values.append(self.value(root, 0))
        # Copied, so that changing one use of an anchor never changes another.
        return list(msgspec.to_builtins(values)) if self.expansion else values

    def mistake(self, event: Any, cause: str) -> BadInput:
        return BadInput(f"{self.name}:{event.start_mark.line + 1}: {cause}")

    def value(self, event: Any, depth: int, *, items: bool = False) -> Any:
        if type(event) is yaml.AliasEvent:
            return self.alias(event, depth)
        if event.anchor is None:
            return self.scalar(event) if type(event) is yaml.ScalarEvent else self.collection(event, depth, items)[0]
        self.anchors.pop(event.anchor, None)
        expansion, deepest, self.deepest = self.expansion, self.deepest, depth
        end: Any
        value, end = (
            (self.scalar(event), event) if type(event) is yaml.ScalarEvent else self.collection(event, depth, items)
        )
        size = end.end_mark.index - event.start_mark.index + self.expansion - expansion
        self.anchors[event.anchor] = _Anchored(value, size, self.deepest - depth)
        self.deepest = max(deepest, self.deepest)
        return value

    def alias(self, event: Any, depth: int) -> Any:
        anchored = self.anchors.get(event.anchor)
        if anchored is None:
            raise self.mistake(event, f"the alias *{event.anchor} has no complete anchor &{event.anchor} before it")
        self.expansion += anchored.size
        if self.expansion > self.allowance:
            raise self.mistake(event, f"aliases expand to more than the limit of {self.allowance:,} characters")
        self.reach(event, depth + anchored.height)
        return anchored.value

    def reach(self, event: Any, depth: int) -> None:
        if depth > self.deepest:
            self.deepest = depth
            if depth > limits.MAX_DEPTH:
                raise self.mistake(event, limits.TOO_DEEP)

    def scalar(self, event: Any) -> scalars.Scalar:
        text: str = event.value
        if (event.tag is None and event.style) or event.tag in ("!", f"{_TAG}str", f"{_TAG}timestamp"):
            return text
        try:
            value = scalars.resolve(text)
        except ValueError as error:
            raise self.mistake(event, str(error)) from None
        if event.tag is not None and type(value) not in _TAGGED_TYPES.get(event.tag, ()):
            raise self.mistake(event, f"cannot read {text!r} with the tag {event.tag.replace(_TAG, '!!')}")
        return value

    def collection(self, start: Any, depth: int, items: bool) -> tuple[Any, Any]:
        """The mapping or list, and the event that ends it."""
        if start.tag not in (None, "!", f"{_TAG}map", f"{_TAG}seq"):
            raise self.mistake(start, f"cannot read the tag {start.tag.replace(_TAG, '!!')}")
        self.reach(start, depth + 1)
        if type(start) is yaml.MappingStartEvent:
            return self.mapping(start, depth + 1)
        values: list[Any] = []
        while type(event := self.next()) is not yaml.SequenceEndEvent:
            if items:
                self.lines[self.index, "items", len(values)] = event.start_mark.line + 1
            values.append(self.value(event, depth + 1))
        return values, event

    def mapping(self, start: Any, depth: int) -> tuple[dict[str, Any], Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self.next()) is not yaml.MappingEndEvent:
            key = self.key(event, depth)
            value = self.value(self.next(), depth, items=depth == 1 and key == "items")
            if key == "<<" and not getattr(event, "style", None):
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self.mistake(event, "<< takes a mapping or a list of mappings")
                    # YAML lets the mapping's own key win here, and kubectl the merged one.
                    if disputed := [name for name in own if name in source and own[name] != source[name]]:
                        raise self.mistake(event, f"<< would override {disputed[0]!r} in kubectl; put << first")
                    merged |= source
                continue
            if key in own:
                hint = "; is a --- missing between two documents?" if depth == 1 and key == "apiVersion" else ""
                raise self.mistake(event, f"duplicate key {key!r}{hint}")
            if value is None and start.flow_style and key[:1].isdigit():
                raise self.mistake(event, f"{key!r} after a comma is a key with no value; write decimals like 1.5")
            own[key] = value
        return merged | own if merged else own, event

    def key(self, event: Any, depth: int) -> str:
        key = self.value(event, depth)
        if isinstance(key, str):
            if key.startswith("\xa0"):
                raise self.mistake(event, "indented with no-break spaces; replace them with ordinary spaces")
            return key
        if key is None or isinstance(key, dict | list):
            raise self.mistake(event, "a key must be text; is this a template that was not rendered?")
        return str(key).lower()
