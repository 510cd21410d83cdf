"""Plays timed events to the engine on its virtual clock."""

import heapq
import itertools
import math
from abc import ABC, abstractmethod

from py_scheduler.engine.decisions import Bind, Evict, Wait


class Timeline(ABC):
    def __init__(self, scenario):
        self.run = scenario
        self._events, self._serial = [], itertools.count()

    @abstractmethod
    def _bind(self, plan): ...

    @abstractmethod
    def _evict(self, eviction): ...

    def _pass(self, now):
        self.run.now = now

    def _at(self, time, action):
        heapq.heappush(self._events, (time, next(self._serial), action))

    def _play_until(self, end=math.inf):
        """With no `end`, until the last event."""
        run, events = self.run, self._events
        while events or end < math.inf:
            now = min(events[0][0] if events else end, max(run.now, run.scheduler.alarm))
            if now >= end:
                return
            self._pass(now)
            while events and events[0][0] <= now:
                heapq.heappop(events)[2]()
            while decision := run.next():
                match decision:
                    case Bind():
                        self._bind(decision)
                    case Evict():
                        self._evict(decision)
                    case Wait() if decision.verdict.error:
                        raise decision.verdict.error
