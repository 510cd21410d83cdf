"""Turns the devices that the search chose for one claim into its allocation."""

from collections.abc import Sequence

from py_scheduler.model.devices.claims import Allocation, Pick
from py_scheduler.model.devices.slices import Device
from py_scheduler.model.selectors import NodeSelector, NodeSelectorTerm, Requirement
from py_scheduler.plugins.devices.search import Choice


def allocation_of(choices: Sequence[Choice], shelf: Sequence[Device], node: str) -> Allocation:
    devices = [shelf[choice.position] for choice in choices]
    return Allocation(tuple(map(_pick, choices, devices)), _reach(devices, node))


def _pick(choice: Choice, device: Device) -> Pick:
    share = None if choice.takes is None else tuple(zip(sorted(device.capacity), choice.takes, strict=True))
    return Pick(choice.ask.name, device.pool, device.name, choice.ask.admin, share)


def _reach(devices: Sequence[Device], node: str) -> NodeSelector | None:
    """The nodes that can use all of the devices. A device's selector has one term."""
    if any(device.reach.node or device.binds_to_node for device in devices):
        return NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node,)),)),))
    terms = [term for device in devices if device.reach.selector for term in device.reach.selector.node_selector_terms]
    labels = dict.fromkeys(each for term in terms for each in term.match_expressions)
    fields = dict.fromkeys(each for term in terms for each in term.match_fields)
    return NodeSelector((NodeSelectorTerm(tuple(labels), tuple(fields)),)) if terms else None
