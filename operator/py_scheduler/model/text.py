"""Small conversions between values and the text of messages, logs and labels."""

import re


def plain(text: str) -> str:
    """Text with line breaks, terminal escapes and other unprintable characters spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def number(text: str | None) -> int | None:
    """The whole number in a label or annotation, if that is all it holds."""
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 10 else None


def natural(name: str) -> str:
    """A key that sorts node-2 before node-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
