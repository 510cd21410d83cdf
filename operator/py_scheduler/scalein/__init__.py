"""The order in which a workload should give up its accelerator pods."""

from py_scheduler.scalein.order import removal_order
from py_scheduler.scalein.records import Node, Pod
from py_scheduler.scalein.writes import Patch, erase, patches

__all__ = ["Node", "Patch", "Pod", "erase", "patches", "removal_order"]
