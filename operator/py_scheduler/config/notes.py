"""What start-up should say about a valid configuration."""

from collections.abc import Callable
from typing import Any

from py_scheduler.files.fields import Field


class Notes:
    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.ignored: dict[tuple[str, str], str] = {}

    def warn(self, setting: Field, message: str) -> None:
        self.warnings.append(setting.say(message))

    def ignore(self, setting: Field, why: str, kind: Any = Any) -> None:
        """Checks a setting that has no meaning here, and notes it if it is given: once for all profiles."""
        if setting.given and setting.read(kind) != "":
            self.ignored.setdefault((str(setting.path[-1]), why), setting.say(f"ignored: {why}"))

    def ignoring(self, why: str, kind: Any = Any) -> Callable[[Field], None]:
        """`ignore`, as a reader for `Field.record`."""
        return lambda setting: self.ignore(setting, why, kind)
