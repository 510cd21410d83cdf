"""The cluster or the files that a question is about, from the flags that the read-only commands share."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from py_scheduler.cli import options
from py_scheduler.cli.terminal import Progress, warn
from py_scheduler.memory import uncollected
from py_scheduler.model.errors import BadInput

if TYPE_CHECKING:
    from py_scheduler.engine.scheduler import Scheduler
    from py_scheduler.files.inventory import Inventory
    from py_scheduler.kube.connection import Connection
    from py_scheduler.model.settings import Settings


def flags(command: Callable[..., None]) -> Callable[..., Any]:
    """Adds the options that make a Scene, and -o."""
    shared = (options.sources, options.cluster, options.output, options.config, options.scheduler_names)
    for option in reversed((*shared, options.kubeconfig, options.context)):
        command = option(command)
    return command


@dataclass
class Scene:
    """Its imports wait until they are needed: the kubernetes client alone takes a second."""

    sources: tuple[str, ...]
    cluster: bool
    config: str | None
    scheduler_names: tuple[str, ...]
    kubeconfig: str | None
    context: str | None
    namespace: str | None = None
    # `scheduler` fills these in from the `Inventory`.
    unexpanded: list[str] = field(default_factory=list, init=False)
    confined: bool = field(default=False, init=False)

    @property
    def live(self) -> bool:
        return self.cluster or not self.sources

    @property
    def home(self) -> str:
        """The namespace for what names none."""
        return self.namespace or (self.connection.namespace if self.live else "default")

    @cached_property
    def settings(self) -> "Settings":
        from py_scheduler.config import load

        loaded = load(self.config, scheduler_names=self.scheduler_names)
        warn(loaded.warnings)
        return loaded.settings

    @cached_property
    def connection(self) -> "Connection":
        from py_scheduler.kube.connection import connect

        return connect(self.kubeconfig, self.context)

    def as_flags(self) -> list[str]:
        """For another process that is to see the same."""
        once = {
            "config": self.config,
            "kubeconfig": self.kubeconfig,
            "context": self.context,
            "namespace": self.namespace,
        }
        repeated = [
            *(("filename", each) for each in self.sources),
            *(("scheduler-name", n) for n in self.scheduler_names),
        ]
        return [f"--{flag}={value}" for flag, value in (*once.items(), *repeated) if value]

    def inventory(self, only: Collection[str] = (), *, own_will_do: bool = False) -> "Inventory":
        """With `own_will_do`, a user who may not read the whole cluster gets their own namespace."""
        from py_scheduler.files.documents import read
        from py_scheduler.files.inventory import load

        base = None
        with Progress("Reading"), uncollected():
            found = {source: read([source]) for source in dict.fromkeys(self.sources)}
            documents = [document for each in found.values() for document in each]
            if self.sources and not documents:
                raise BadInput(f"no objects in {', '.join(self.sources)}")
            if self.live:
                from py_scheduler.whatif import live

                own = self.home if own_will_do and not self.sources else None
                base = live.inventory(self.connection, () if self.sources else only, own)
            inventory = load(documents, base, self.home)
        inventory.warnings += [f"no objects in {source}" for source, each in found.items() if not each]
        return inventory

    def scheduler(
        self, *, adopt: bool = False, plans: bool = True, own_will_do: bool = False
    ) -> tuple["Scheduler", float]:
        """A scheduler that knows the whole scene, and the scene's time."""
        from py_scheduler.whatif.simulation import scheduler_for

        settings, inventory = self.settings, self.inventory(own_will_do=own_will_do)
        self.unexpanded += inventory.unexpanded
        self.confined = inventory.confined_to is not None
        plans = plans and not self.confined
        if plans and settings.extenders:
            inventory.warnings.append("extenders are not called here, so the operator may decide otherwise")
        with uncollected():
            scheduler = scheduler_for(inventory, settings, adopt=adopt, derive=plans or bool(self.sources))
        warn(inventory.warnings)
        return scheduler, inventory.now or 0.0
