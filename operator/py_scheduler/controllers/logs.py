"""One stream for our log lines and those of libraries. Whatever users wrote comes out as plain text."""

import logging
import sys
from collections.abc import MutableMapping
from typing import Any

import structlog

from py_scheduler.model.text import plain

LEVELS = ("debug", "info", "warning", "error")
FORMATS = ("console", "json")


def configure(log_format: str, level: str) -> None:
    number: int = getattr(logging, level.upper())
    stamped: list[Any] = [structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso", utc=True)]
    rendered: list[Any] = [structlog.processors.format_exc_info]
    if log_format == "json":
        # json writes only printable ASCII, so nothing in a line means anything to a terminal.
        rendered.append(structlog.processors.JSONRenderer(separators=(",", ":")))
    else:
        console = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), sort_keys=False, pad_event_to=8)
        rendered += [_as_plain_text, console]
    structlog.configure(
        processors=[*stamped, *rendered],
        wrapper_class=structlog.make_filtering_bound_logger(number),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*stamped, structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *rendered],
        )
    )
    # Libraries report each handled event at INFO.
    logging.basicConfig(
        handlers=[handler], level=number if level == "debug" else max(number, logging.WARNING), force=True
    )
    logging.captureWarnings(True)


def _as_plain_text(_: object, __: str, entry: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    for key, value in entry.items():
        if isinstance(value, str):
            entry[key] = "\n".join(map(plain, value.split("\n"))) if key == "exception" else plain(value)
    return entry
