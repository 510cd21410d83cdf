"""Keeps pods off hot nodes and favours cool ones, by a label that a monitoring agent keeps up to date."""

from py_scheduler.api import MAX_SCORE, Filter, Refusal, Score


class CoolNodes(Filter, Score):
    static = True  # the filter reads only Node objects, so its answer is cached

    def __init__(self, limit=80):
        self.limit = limit

    def filter(self, pod, nodes):
        yield Refusal(degrees(nodes) > self.limit, f"node(s) were hotter than {self.limit} degrees")

    def score(self, pod, nodes):
        return MAX_SCORE - degrees(nodes).clip(0, MAX_SCORE)


def degrees(nodes):
    return nodes.each("example.com/degrees", lambda node: float(node.labels.get("example.com/degrees", 50)))
