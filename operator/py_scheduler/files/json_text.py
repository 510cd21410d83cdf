"""JSON, alone or concatenated. Lines are worked out only when a message needs one."""

import json
import math
import re
from typing import Any

import msgspec

from py_scheduler.files import limits
from py_scheduler.files.yaml_text import Path
from py_scheduler.model.errors import BadInput

_STRING = r'"(?:[^"\\]|\\.)*"'
_SPACE = re.compile(r"[ \t\n]*")
_SEPARATORS = re.compile(r"[ \t\n,:]*")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_SKIPPER = json.JSONDecoder(object_pairs_hook=len)  # keeps none of the objects that it passes over


class _DuplicateKey(Exception):
    pass


class JsonText:
    """The values of one file. Paths start with the index of a value. Raises JSONDecodeError for other text."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self._text = text
        self._children: dict[int, dict[str | int, tuple[int, int]]] = {}
        try:
            self.values, encoded = self._single() or self._concatenated()
        except RecursionError:
            raise BadInput(f"{name}: {limits.TOO_DEEP}") from None
        except UnicodeEncodeError:
            raise BadInput(f"{name}: a \\u escape holds half of a surrogate pair") from None
        if _too_deep(encoded):
            raise BadInput(f"{name}: {limits.TOO_DEEP}")

    def line(self, path: Path) -> int:
        """The line of the path, or of as much of it as is written in the file."""
        offset, line = -1, 1
        for step in path:
            if offset not in self._children:
                self._children[offset] = {key: (at, on) for key, at, on in self._entries(offset)}
            if step not in self._children[offset]:
                break
            offset, line = self._children[offset][step]
        return line

    def _single(self) -> tuple[list[Any], bytes] | None:
        """The fast way, for one value. A duplicate key shows as a colon that is lost on encoding again."""
        try:
            values = [msgspec.json.decode(self._text)]
        except msgspec.DecodeError:
            return None
        encoded = msgspec.json.encode(values)
        if encoded.count(b":") != self._text.count(":") or "\\u003a" in self._text or "\\u003A" in self._text:
            return None
        return values, encoded

    def _concatenated(self) -> tuple[list[Any], bytes]:
        decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=_finite, parse_float=_finite)
        values, offset = [], self._skip(_SPACE, 0)
        while offset < len(self._text):
            try:
                value, offset = decoder.raw_decode(self._text, offset)
            except _DuplicateKey:
                raise self._duplicate(offset) from None
            except json.JSONDecodeError:
                raise
            except ValueError:
                raise self._bad_number(offset) from None
            values.append(value)
            offset = self._skip(_SPACE, offset)
        return values, msgspec.json.encode(values)

    def _duplicate(self, offset: int) -> BadInput:
        """Finds the first duplicate key by its tokens, since the text after it may not be valid."""
        open_objects: list[set[str]] = []
        for token in re.compile(rf"({_STRING})(\s*:)?|[{{}}]").finditer(self._text, offset):
            if token[0] == "{":
                open_objects.append(set())
            elif token[0] == "}":
                open_objects.pop()
            elif token[2]:
                if (key := json.loads(token[1])) in open_objects[-1]:
                    break
                open_objects[-1].add(key)
        return BadInput(f"{self._place(token.start())}: duplicate key {key!r}")

    def _bad_number(self, offset: int) -> BadInput:
        tokens = re.compile(rf"{_STRING}|(NaN|Infinity|[-\d][-+.\deE]*\d)").finditer(self._text, offset)
        start = next((token.start() for token in tokens if token[1] and not math.isfinite(float(token[1]))), offset)
        return BadInput(f"{self._place(start)}: this number is not finite, or is far too large")

    def _place(self, offset: int) -> str:
        line = self._text.count("\n", 0, offset) + 1
        return f"{self.name}:{line}"

    def _entries(self, start: int) -> list[tuple[str | int, int, int]]:
        """The key, offset and line of each value in the container that opens at `start`; -1 is the file."""
        text = self._text
        opening = text[start] if start >= 0 else "["
        entries: list[tuple[str | int, int, int]] = []
        offset, counted, line = start + 1, 0, 1
        while opening in "[{" and (offset := self._skip(_SEPARATORS, offset)) < len(text) and text[offset] not in "]}":
            line += text.count("\n", counted, offset)
            counted = offset
            key: str | int = len(entries)
            if opening == "{":
                key, offset = _SKIPPER.raw_decode(text, offset)
                offset = self._skip(_SEPARATORS, offset)
            entries.append((key, offset, line))
            offset = _SKIPPER.raw_decode(text, offset)[1]
        return entries

    def _skip(self, pattern: re.Pattern[str], offset: int) -> int:
        match = pattern.match(self._text, offset)
        return match.end() if match else offset


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise _DuplicateKey
    return mapping


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(text)
    return number


def _too_deep(encoded: bytes) -> bool:
    """Whether the values in an encoded list pass the limit. Each pass strips the innermost pairs of brackets."""
    structure = encoded.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = structure.translate(bytes.maketrans(b"{}", b"[]"), _NOT_STRUCTURE).replace(b'""', b"")
    structure = re.sub(rb'"[^"]*"', b"", structure)
    for _ in range(limits.MAX_DEPTH + 1):
        structure = structure.replace(b"[]", b"")
    return bool(structure)
