"""Notes what admins and owners should hear about running gangs. Each thing is said once until a gang is whole again."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator

from py_scheduler.engine import work
from py_scheduler.engine.groups.tree import Subtree
from py_scheduler.engine.news import News
from py_scheduler.engine.room.group_stakes import subtree_of
from py_scheduler.engine.vacancies.home import Home, whole_of
from py_scheduler.engine.vacancies.incidents import Happening, Incident, about, listed
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.text import counted

# A gang that is being deleted loses its pods one by one, perhaps before we hear that its owner is gone.
SETTLING_SECONDS = 2.0
MOST_KEPT = 10_000


class Chronicle:
    def __init__(self, world: World) -> None:
        self._world = world
        self._incidents: deque[Incident] = deque(maxlen=MOST_KEPT)
        self.failures: deque[tuple[Ref, Exception]] = deque(maxlen=MOST_KEPT)

    def __bool__(self) -> bool:
        return bool(self._incidents or self.failures)

    def take(self) -> Iterator[Incident]:
        while self._incidents:
            yield self._incidents.popleft()

    def failed(self, group: Ref, error: Exception) -> None:
        self.failures.append((group, error))

    def hear(self, news: News) -> None:
        world, silent = self._world, self._world.homes.silent_nodes
        for name in sorted(news.nodes):
            node = world.cluster.nodes.get(name)
            if (node is not None and node.silent) == (name in silent):
                continue
            silent ^= {name}
            gangs: defaultdict[Subtree, list[Pod]] = defaultdict(list)
            for uid, placement in world.cluster.on_node(name).items():
                work.count(3)
                ref = world.forest.leaf_of.get(uid)
                if (leaf := ref and subtree_of(ref, world)) and leaf.gang and (whole := whole_of(leaf)):
                    world.news.touched.add(leaf.group.ref)
                    gangs[whole] += [placement.pod] * (placement.pod.state is State.BOUND)
            for whole, pods in gangs.items():
                if name in silent and pods:
                    names = listed(sorted(pod.name for pod in pods))
                    self._add(Happening.UNREACHABLE, whole, pods[0], f"Node {name} has stopped answering: {names}.")

    def follow(self, home: Home, now: float, *, joined: bool) -> float:
        """Call it after a recount; `joined` if pods were bound since the last. Returns when to call it again."""
        whole = subtree_of(home.group, self._world)
        if whole is None:
            return math.inf
        lost = list(home.lost())
        if not lost:
            if home.untold and joined:
                self._say(home, Happening.LOST, f"It lost {home.untold}.")
            if home.told and joined:
                self._say(home, Happening.MENDED, f"It has its members again, after {now - home.since:.0f} s.")
            home.told, home.untold = set(), ""
        elif home.bereft and not home.recovering:
            if Happening.LOST not in home.told:
                home.untold = listed([each.pod.name + (f" on {each.ran_on}" if each.ran_on else "") for each in lost])
                if now < home.since + SETTLING_SECONDS:
                    return home.since + SETTLING_SECONDS
                self._say(home, Happening.LOST, f"It lost {home.untold}.{_about_room(home, now)}")
            elif whole.bound_pods and all(-math.inf < each.until <= now for each in lost):
                self.stuck(home, f"{counted(len(lost), 'member')} did not come back in time. No room is held any more.")
        return math.inf

    def told_before(self, home: Home) -> None:
        """An earlier leader has seen the loss."""
        home.told.add(Happening.LOST)

    def stuck(self, home: Home, message: str) -> None:
        if home.untold:
            self._say(home, Happening.LOST, f"It lost {home.untold}.")
        self._say(home, Happening.STUCK, message)

    def restarted(self, home: Home, message: str) -> None:
        home.told = {Happening.LOST}
        self._say(home, Happening.RESTARTED, message)

    def _say(self, home: Home, what: Happening, message: str) -> None:
        if what not in home.told and (whole := subtree_of(home.group, self._world)):
            home.told.add(what)
            member = next((each.pod for each in home.lost()), None) or next(whole.bound(), None)
            self._add(what, whole, member, message)

    def _add(self, what: Happening, whole: Subtree, member: Pod | None, message: str) -> None:
        subject = about(whole.group, member, self._world.cluster.objects.find)
        self._incidents.append(Incident(what, whole.group.ref, subject, message))


def _about_room(home: Home, now: float) -> str:
    wanted = [each for each in home.held if each.lost]
    if not wanted:
        return ""
    found, pods = sum(each.node is not None for each in wanted), counted(len(wanted), "pod")
    seconds = max(each.until for each in wanted) - now
    if found == len(wanted):
        return f" Room is held for {pods}, for up to {seconds:.0f} s."
    return f" There is room for {found} of {pods}. For up to {seconds:.0f} s, it is held as it comes free."
