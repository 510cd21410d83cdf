"""Decodes JSON that nests deeper than Python can recurse.

The API server stores up to 10,000 levels, and anyone who may create a pod can put them in its managedFields. Nothing
that we read lies deep, so when a decoder gives up we blank the depths and decode again.
"""

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec

T = TypeVar("T")

MAX_DEPTH = 100
_TOKENS = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|([\[{])|([\]}])')


def shallow(document: bytes) -> bytes:
    """The document, or lines of documents, with null in place of whatever lies below MAX_DEPTH."""
    kept, start, depth = [], 0, 0
    for token in _TOKENS.finditer(document):
        if token.lastindex == 1:
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept.append(document[start : token.start()])
        elif token.lastindex == 2:
            depth -= 1
            if depth == MAX_DEPTH:
                start = token.end()
    return b"null".join([*kept, document[start:]])


def at_any_depth(decode: Callable[[bytes | msgspec.Raw], T]) -> Callable[[bytes | msgspec.Raw], T]:
    def tolerant(document: bytes | msgspec.Raw) -> T:
        try:
            return decode(document)
        except RecursionError:
            return decode(shallow(bytes(document)))

    return tolerant
