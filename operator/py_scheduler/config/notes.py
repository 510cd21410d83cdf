"""What start-up should say about a valid configuration."""

from dataclasses import dataclass, field

from py_scheduler.files.fields import Field


@dataclass
class Notes:
    warnings: list[str] = field(default_factory=list)
    ignored: dict[tuple[str, str], str] = field(default_factory=dict)

    def warn(self, setting: Field, message: str) -> None:
        self.warnings.append(setting.say(message))

    def ignore(self, setting: Field, why: str) -> None:
        """Notes a setting that has no meaning here, if it is given: once, however many profiles repeat it."""
        if setting.given:
            self.ignored.setdefault((str(setting.path[-1]), why), setting.say(f"ignored: {why}"))
