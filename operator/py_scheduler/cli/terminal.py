"""Output. Text from users' objects is made plain before it is wrapped or coloured, and colour never carries meaning."""

import os
import shutil
import sys
import textwrap
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Self

import click
import msgspec

from py_scheduler.model.text import plain

MOST_WARNINGS = 20


def width() -> int:
    return max(60, min(120, shutil.get_terminal_size().columns)) if sys.stdout.isatty() else 80


def wrapped(text: str, indent: str = "", hanging: str | None = None) -> list[str]:
    later = indent if hanging is None else hanging
    return textwrap.wrap(plain(text), width(), initial_indent=indent, subsequent_indent=later, break_on_hyphens=False)


def some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def show(lines: Iterable[str]) -> None:
    text = "\n".join(line.rstrip() for line in lines)
    encoding = sys.stdout.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.translate(str.maketrans("├└│─█░", "|`|-#.")).encode(encoding, "backslashreplace").decode(encoding)
    click.echo(text, color=False if os.environ.get("NO_COLOR") else None)


def show_data(value: object, output: str) -> None:
    encoded = msgspec.json.encode(value)
    if output == "json":
        click.echo(msgspec.json.format(encoded))
    else:
        from py_scheduler.files.write import as_yaml

        click.echo(as_yaml([msgspec.json.decode(encoded)]).encode(), nl=False)


def warn(messages: Sequence[str]) -> None:
    rest = [f"and {len(messages) - MOST_WARNINGS} more"] if len(messages) > MOST_WARNINGS else []
    for message in (*messages[:MOST_WARNINGS], *rest):
        click.echo(f"warning: {plain(message)}", err=True)


class Progress:
    """While a step lasts, says so on standard error: in place on a terminal, and otherwise a line now and then."""

    def __init__(self, step: str) -> None:
        self._step = step
        self._count = (0, 0)
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._report, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def __call__(self, done: int, total: int) -> None:
        self._count = (done, total)

    def _report(self) -> None:
        terminal, started, line = sys.stderr.isatty(), time.monotonic(), ""
        while not self._ended.wait(1 if terminal else 5):
            done, total = self._count
            line = f"{self._step}: {f'{done:,} of {total:,} pods, ' if total else ''}{time.monotonic() - started:.0f} s"
            click.echo(f"\r{line}" if terminal else line, nl=not terminal, err=True)
        if terminal and line:
            click.echo(f"\r{' ' * len(line)}\r", nl=False, err=True)
