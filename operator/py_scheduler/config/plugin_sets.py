"""Which plugins a profile runs, by kube-scheduler's rules.

`multiPoint` edits the default set, and each plugin in the result runs at every extension point that it has. A point's
own `disabled` takes plugins of that set away from the point, and its own `enabled` adds plugins and sets their
weights. `*` disables all. A plugin that is enabled without a weight has the weight 1, whatever its default.
"""

from dataclasses import dataclass, field

from py_scheduler.config import catalog, custom
from py_scheduler.config.notes import Notes
from py_scheduler.files.fields import Field

_FIXED_POINTS = {
    "preEnqueue": "scheduling gates are always honoured",
    "queueSort": "the queue is always ordered by priority, then age",
    "preFilter": "a plugin is switched by filter",
    "preScore": "a plugin is switched by score",
    "reserve": "a plan reserves its own room and volumes",
    "permit": "a plan is committed whole",
    "preBind": "volumes are bound whenever the VolumeBinding filter is on",
    "bind": "the scheduler always binds pods itself",
    "postBind": "nothing runs after a bind",
}
_FIXED_PLUGINS = {"SchedulingGates": "preEnqueue", "PrioritySort": "queueSort", "DefaultBinder": "bind"}


@dataclass
class PluginSets:
    plugins: Field
    notes: Notes
    # The users' plugins that were named: the class, and where it was first named.
    classes: dict[str, tuple[type, Field]] = field(default_factory=dict)

    def resolve(self) -> dict[str, dict[str, int]]:
        """For each extension point, its plugins in order, with their weights."""
        self.plugins.only("multiPoint", *catalog.POINTS)
        defaults = {name: catalog.DEFAULT_WEIGHTS.get(name, 1) for name in catalog.DEFAULT_PLUGINS}
        enabled, disabled = self._read("multiPoint")
        shared = _without(defaults, disabled) | enabled
        for name, point in _FIXED_PLUGINS.items():
            if name not in shared:
                self.notes.ignore(self.plugins["multiPoint"]["disabled"], f"{name} stays on: {_FIXED_POINTS[point]}")
        return {point: self._at(point, shared) for point in catalog.POINTS}

    def _at(self, point: str, shared: dict[str, int]) -> dict[str, int]:
        enabled, disabled = self._read(point)
        if point in _FIXED_POINTS and (enabled or disabled):
            self.notes.ignore(self.plugins[point], _FIXED_POINTS[point])
        inherited = {name: weight for name, weight in _without(shared, disabled).items() if point in self._points(name)}
        overriding = {name: weight for name, weight in enabled.items() if name in inherited}
        return overriding | inherited | enabled

    def _read(self, point: str) -> tuple[dict[str, int], set[str]]:
        plugin_set = self.plugins[point].only("enabled", "disabled")
        enabled: dict[str, int] = {}
        for entry in plugin_set["enabled"].items():
            name = self._name(entry)
            if name in enabled:
                raise entry["name"].mistake(f"{name} is enabled twice")
            if point != "multiPoint" and point not in self._points(name) and name not in catalog.INERT:
                raise entry["name"].mistake(f"{name} has no {point}; it has {', '.join(self._points(name))}")
            enabled[name] = entry["weight"].integer(0) or 1
            if point == "score" and name in catalog.PLUGINS and name not in catalog.BUILT_IN[point]:
                self.notes.ignore(entry["name"], f"{name} gives no score here")
        entries = plugin_set["disabled"].items()
        return enabled, {
            "*" if entry.only("name", "weight")["name"].value == "*" else self._name(entry) for entry in entries
        }

    def _name(self, entry: Field) -> str:
        name = entry.only("name", "weight")["name"].text()
        if name in catalog.INERT:
            self.notes.ignore(entry["name"], f"{name}: {catalog.INERT[name]}")
        elif name not in catalog.PLUGINS and name not in self.classes:
            self.classes[name] = custom.plugin_class(entry["name"]), entry["name"]
        return name

    def _points(self, name: str) -> tuple[str, ...]:
        return custom.points(self.classes[name][0]) if name in self.classes else catalog.PLUGINS.get(name, ())


def _without(plugins: dict[str, int], disabled: set[str]) -> dict[str, int]:
    return {} if "*" in disabled else {name: weight for name, weight in plugins.items() if name not in disabled}
