"""Which nodes have an image. It is kept apart from the layout, since nodes pull and drop images all the time."""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from py_scheduler.engine import work
from py_scheduler.engine.nodes.recent import Recent
from py_scheduler.engine.nodes.tally import Tally
from py_scheduler.model.nodes import Node

KEPT_IMAGES = 1024

_versions = itertools.count()


@dataclass(slots=True)
class Copies:
    """Of one image."""

    sizes: Tally  # in bytes, by node
    version: int  # changes with `sizes`. No other has it, not even in a copy of the cluster


class Images:
    """The nodes are searched for an image when it is first asked for. After that their changes are followed."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._counts: Counter[str] = Counter()  # the nodes with each image
        self._copies: Recent[str, Copies] = Recent(KEPT_IMAGES)

    def of(self, image: str) -> Copies | None:
        """None if no node has it."""
        return self._copies.get(image, lambda: self._find(image)) if image in self._counts else None

    def change(self, node: str, old: Mapping[str, int], new: Mapping[str, int]) -> None:
        """Takes a node's sizes by image, as they were and as they are."""
        if old == new:
            return
        self._counts.update(new.keys() - old.keys())
        for image in old.keys() - new.keys():
            self._counts[image] -= 1
            if not self._counts[image]:
                del self._counts[image]
        for image in old.keys() | new.keys() if self._copies else ():
            if image in self._copies and (growth := new.get(image, 0) - old.get(image, 0)):
                copies = self._copies.peek(image)
                copies.sizes.add(node, growth)
                copies.version = next(_versions)

    def copy(self, nodes: Mapping[str, Node]) -> "Images":
        """For a copy of the nodes."""
        work.count(len(self._counts) / 50)
        other = Images(nodes)
        other._counts = self._counts.copy()
        return other

    def sweep(self) -> None:
        self._copies.sweep()

    def _find(self, image: str) -> Copies:
        work.spend(len(self._nodes) / 5)
        sizes = {name: size for name, node in self._nodes.items() if (size := node.images.get(image))}
        return Copies(Tally(sizes), next(_versions))
