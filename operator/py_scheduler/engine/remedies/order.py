"""The remedies, in the order in which they are tried."""

from py_scheduler.engine.remedies.keep_new_nodes import KeepNewNodes
from py_scheduler.engine.remedies.move import Move
from py_scheduler.engine.remedies.preempt import Preempt
from py_scheduler.engine.remedies.recover import Recover
from py_scheduler.engine.remedies.remedy import Remedy
from py_scheduler.engine.remedies.reserve import Reserve
from py_scheduler.engine.remedies.roll_back import RollBack

REMEDIES: tuple[type[Remedy], ...] = (Preempt, Move, Reserve, KeepNewNodes, RollBack, Recover)
