"""Logs an exception that keeps coming back only once."""

import structlog

REMEMBERED = 1000

log = structlog.get_logger()


class Failures:
    def __init__(self) -> None:
        self._logged: dict[tuple[object, ...], None] = {}

    def log(self, error: Exception, **where: str) -> None:
        key = (type(error), *where.values())
        if key not in self._logged:
            self._logged[key] = None
            if len(self._logged) > REMEMBERED:
                del self._logged[next(iter(self._logged))]
            log.error("internal error", **where, exc_info=error)
