"""What one plan has to achieve: a tree of thresholds over pending pods."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from py_scheduler.engine import work
from py_scheduler.model.meta import Ref
from py_scheduler.model.nodes import Node
from py_scheduler.model.pods import Pod


@dataclass(eq=False, kw_only=True, slots=True)
class Goal:
    """A leaf has `pods`, and a composite has `children`. A lone pod is a leaf that needs one."""

    ref: Ref
    leaf: bool = True
    need: int = 1
    have: int = 0  # the members of a leaf that already count
    pods: list[Pod] = field(default_factory=list)  # pending, those that should run first at the front
    gated: int = 0
    children: list["Goal"] = field(default_factory=list)
    topology: str | None = None
    pinned: str | None = None  # the value of `topology` that live members have fixed
    preferred: tuple[str, ...] = ()
    near: set[str] = field(default_factory=set)  # the nodes of live members
    context: bool = False  # an ancestor of the group being planned, kept only for its topology

    @classmethod
    def of(cls, pod: Pod) -> "Goal":
        return cls(ref=pod.ref, pods=[pod])

    @property
    def counted(self) -> int:
        return self.have if self.leaf else sum(child.missing == 0 for child in work.each(self.children, 1))

    @property
    def missing(self) -> int:
        """How many more pods, or satisfied children, the threshold takes."""
        return max(0, self.need - self.counted)

    @property
    def reachable(self) -> bool:
        """Whether enough pods exist, however large the cluster."""
        if self.leaf:
            return self.have + len(self.pods) >= self.need
        return sum(child.reachable for child in self.children) >= self.need

    @property
    def open_children(self) -> list["Goal"]:
        """The children that a plan could newly satisfy."""
        return [child for child in work.each(self.children, 1) if child.missing and child.reachable]

    def walk(self) -> Iterator["Goal"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def all_pods(self) -> Iterator[Pod]:
        return (pod for goal in self.walk() for pod in goal.pods)

    def under(self, ancestors: list["Goal"]) -> "Goal":
        """This goal alone, still inside its ancestors' domains. The outermost ancestor comes first."""
        goal = self
        for ancestor in reversed(ancestors):
            goal = replace(ancestor, need=1, children=[goal], context=True)
        return goal

    def record(self, placed: dict[str, Node]) -> list[Node]:
        """Turns pending pods, given by UID, into members. Returns the nodes of those in this subtree."""
        nodes = [placed[pod.uid] for pod in work.each(self.pods, 1) if pod.uid in placed]
        if nodes:
            self.have += len(nodes)
            self.pods = [pod for pod in self.pods if pod.uid not in placed]
        for child in self.children:
            nodes += child.record(placed)
        self.occupy(nodes)
        return nodes

    def occupy(self, nodes: list[Node]) -> None:
        self.near.update(node.name for node in nodes)
        if nodes and self.topology and self.pinned is None:
            self.pinned = nodes[0].labels[self.topology]
