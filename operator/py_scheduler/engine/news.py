"""What the world tells the scheduler. A new one is begun at almost every step, which a `Struct` makes cheap."""

from collections.abc import Hashable, Iterable

from msgspec import Struct

from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod


class News(Struct):
    """What happened since the scheduler last looked."""

    changes: Change = Change.NONE
    pods: set[Ref] = set()  # pending now or before, and changed in what plans read
    leaves: set[Ref] = set()  # with a member or child that changed in what plans read
    groups: set[Ref] = set()  # whose spec or existence changed, and all below them
    touched: set[Ref] = set()  # groups whose status may be out of date
    gone: list[Pod] = []
    nominations: bool = False  # `World.nominated` changed
    # Where and what the `changes` were.
    freed: set[str] = set()  # nodes that may have more room
    far: bool = False  # something went that may have kept pods off other nodes too
    nodes: set[str] = set()  # whose Node object came, went or changed
    arrived: list[Pod] = []
    departed: list[Pod] = []
    ended: list[Pod] = []  # those of the departed that had run until then, and were not evicted
    reservation_ended: bool = False
    admitted: set[Hashable] = set()  # traits that a reservation has begun to let in

    def room_freed(self, nodes: Iterable[str], *, far: bool) -> None:
        self.changes |= Change.POD_LEFT
        self.freed.update(nodes)
        self.far |= far

    def requeue(self, root: Ref) -> None:
        """Has a root looked at again."""
        (self.pods if root.kind == "Pod" else self.leaves).add(root)
