"""Which plugins a profile runs, by kube-scheduler's rules.

`multiPoint` edits the default set, and each plugin in the result runs at every extension point that it has. A point's
own `disabled` takes plugins of that set away from the point, and its own `enabled` adds plugins and sets their
weights. `*` disables all. A plugin that is enabled without a weight has the weight 1, whatever its default.
"""

from py_scheduler.config import catalog, custom
from py_scheduler.config.notes import Notes
from py_scheduler.files.fields import Field


class PluginSets:
    def __init__(self, plugins: Field, notes: Notes) -> None:
        self._plugins = plugins.only("multiPoint", *catalog.POINTS)
        self._notes = notes
        # The users' plugins that were named: the class, and where it was first named.
        self.classes: dict[str, tuple[type, Field]] = {}
        enabled, kept = self._edit("multiPoint", catalog.DEFAULTS)
        shared = kept | enabled
        for name, point in catalog.ALWAYS_ON.items():
            if name not in shared:
                notes.ignore(plugins["multiPoint"]["disabled"], f"{name} stays on: {catalog.POINTS[point][1]}")
        # For each extension point, its plugins in order, with their weights.
        self.at: dict[str, dict[str, int]] = {}
        for point, (_, fixed) in catalog.POINTS.items():
            enabled, kept = self._edit(point, {name: shared[name] for name in shared if point in self._points(name)})
            if fixed and any(plugins[point].mapping().values()):
                notes.ignore(plugins[point], fixed)
            self.at[point] = {name: weight for name, weight in enabled.items() if name in kept} | kept | enabled

    def _edit(self, point: str, inherited: dict[str, int]) -> tuple[dict[str, int], dict[str, int]]:
        """The plugins that the point enables, and the inherited ones that it does not disable."""
        plugin_set = self._plugins[point].only("enabled", "disabled")
        enabled: dict[str, int] = {}
        for entry in plugin_set["enabled"].items():
            if (name := self._name(entry)) in enabled:
                raise entry["name"].mistake(f"{name} is enabled twice")
            if point not in ("multiPoint", *self._points(name)) and name not in catalog.INERT:
                raise entry["name"].mistake(f"{name} has no {point}; it has {', '.join(self._points(name))}")
            enabled[name] = entry["weight"].integer(0) or 1
            if point == "score" and name in catalog.FIXED_SCORES:
                self._notes.ignore(entry["name"], catalog.FIXED_SCORES[name])
        disabled = {self._name(entry, also="*") for entry in plugin_set["disabled"].items()}
        return enabled, {name: weight for name, weight in inherited.items() if not disabled & {name, "*"}}

    def _name(self, entry: Field, also: str = "") -> str:
        name = entry.only("name", "weight")["name"].text()
        if name in catalog.INERT:
            self._notes.ignore(entry["name"], f"{name}: {catalog.INERT[name]}")
        elif name not in (*catalog.PLUGINS, *self.classes, also):
            self.classes[name] = custom.plugin_class(entry["name"]), entry["name"]
        return name

    def _points(self, name: str) -> tuple[str, ...]:
        if name in self.classes:
            return custom.points(self.classes[name][0])
        return tuple(point for point, (plugins, _) in catalog.POINTS.items() if name in plugins)
