"""Wording shared by messages, logs and terminals."""


def plain(text: str) -> str:
    """Text with line breaks, terminal escapes and other unprintable characters spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
