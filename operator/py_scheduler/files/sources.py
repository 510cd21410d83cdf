"""From the names on a command line to text."""

import io
import json
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO

from py_scheduler.files import limits
from py_scheduler.model.errors import BadInput

SUFFIXES = (".yaml", ".yml", ".json")


def texts(source: str) -> Iterator[tuple[str, str]]:
    """The name and the text of a file, of `-`, or of each manifest under a directory."""
    try:
        if source == "-":
            yield "<stdin>", _text("<stdin>", sys.stdin.buffer)
            return
        for name in _manifests(source) if os.path.isdir(source) else [source]:
            with open(name, "rb") as file:
                yield name, _text(name, file)
    except OSError as error:
        raise BadInput(f"cannot read {error.filename or source}: {error.strerror}") from None


def _manifests(directory: str) -> list[str]:
    def fail(error: OSError) -> None:
        raise error

    found: list[str] = []
    for parent, directories, names in os.walk(directory, onerror=fail):
        directories[:] = [name for name in directories if not name.startswith(".")]
        found += [os.path.join(parent, name) for name in names if name.lower().endswith(SUFFIXES) and name[0] != "."]
    if not found:
        raise BadInput(f"{directory} holds no .yaml, .yml or .json file")
    return sorted(found)


def _text(name: str, stream: BinaryIO) -> str:
    data, announced = bytearray(), os.path.getsize(name) if os.path.isfile(name) else 0
    while max(announced, len(data)) <= limits.MAX_BYTES and (chunk := stream.read(2**22)):
        data += chunk
    if max(announced, len(data)) > limits.MAX_BYTES:
        raise BadInput(f"{name} is larger than the limit of {limits.MAX_BYTES / 2**30:g} GiB")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}:{line}: not valid {error.encoding.upper()}; save the file as UTF-8 text") from None
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")  # Files joined by `cat` keep their byte-order marks.
