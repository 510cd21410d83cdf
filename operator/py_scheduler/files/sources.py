"""From the names on a command line to text."""

import codecs
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO

from py_scheduler.files import limits
from py_scheduler.model.errors import BadInput

SUFFIXES = (".yaml", ".yml", ".json")
# UTF-32 comes first, since its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def texts(source: str) -> Iterator[tuple[str, str]]:
    """The name and the text of a file, of `-`, or of each manifest under a directory."""
    try:
        if source == "-":
            yield "<stdin>", _decode("<stdin>", _bytes("<stdin>", sys.stdin.buffer))
            return
        for name in _manifests(source) if os.path.isdir(source) else [source]:
            with open(name, "rb") as file:
                _check_size(name, os.fstat(file.fileno()).st_size)
                text = _decode(name, _bytes(name, file))
            yield name, text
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


def _bytes(name: str, stream: BinaryIO) -> bytearray:
    data = bytearray()
    while chunk := stream.read(2**22):
        data += chunk
        _check_size(name, len(data))
    return data


def _check_size(name: str, size: int) -> None:
    if size > limits.MAX_BYTES:
        raise BadInput(f"{name} is larger than the limit of {limits.MAX_BYTES / 2**30:g} GiB")


def _encoding(data: bytearray) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data.find(0, 0, 2), "utf-8")


def _decode(name: str, data: bytearray) -> str:
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise BadInput(f"{name}:{line}: not valid {encoding.upper()}; save the file as UTF-8 text") from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files joined by `cat` keep their byte-order marks.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")
