"""What an owner or a pod template asks of its derived groups, through our labels and annotations."""

import re

from msgspec.structs import replace

from py_scheduler.model import keys
from py_scheduler.model.foreign import keys as theirs
from py_scheduler.model.pods import WorkloadRef
from py_scheduler.model.selectors import Record

MOST_PREFERRED = 4

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_KEY = re.compile(
    rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?"
)
_NUMBER = re.compile(r"0*[1-9][0-9]{0,8}")


class Wishes(Record, frozen=True):
    gang: bool | None = None
    minimum: int | None = None
    topology: str | None = None
    preferred: tuple[str, ...] = ()
    disrupt_all: bool | None = None
    problem: str | None = None  # a value that makes no sense
    only_theirs: bool = False  # read from the keys of Volcano or KAI, with none of ours that asks for a group

    @property
    def asks(self) -> bool:
        """Whether these call for a group, or were meant to."""
        return bool(self.gang or self.topology or self.preferred or self.disrupt_all or self.problem)

    def over(self, other: "Wishes") -> "Wishes":
        """These, with what they leave open taken from the other."""
        if self is other is NO_WISHES:
            return self
        decides = other if self.gang is None else self
        return Wishes(
            decides.gang,
            decides.minimum,
            self.topology or other.topology,
            tuple(dict.fromkeys(self.preferred + other.preferred))[:MOST_PREFERRED],
            other.disrupt_all if self.disrupt_all is None else self.disrupt_all,
            self.problem or other.problem,
            (self.only_theirs or other.only_theirs)
            and all(each.only_theirs or not each.asks for each in (self, other)),
        )


NO_WISHES = Wishes()


class Marks(Record, frozen=True):
    """A template's `metadata`."""

    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None

    @property
    def all(self) -> dict[str, str]:
        return (self.annotations or {}) | (self.labels or {})


class _PodSpec(Record, frozen=True):
    scheduler_name: str = ""
    scheduling_group: dict[str, object] | None = None
    workload_ref: WorkloadRef | None = None


class TemplateJSON(Record, frozen=True):
    metadata: Marks = Marks()
    spec: _PodSpec = _PodSpec()


class PodTemplate(Record, frozen=True):
    wishes: Wishes = NO_WISHES
    scheduler: str = ""
    names_group: bool = False  # its pods join a group by a key of their own
    group: str = ""  # the name of that group, unless a Workload gives it


def pod_template(template: TemplateJSON) -> PodTemplate:
    marks, spec = template.metadata.all, template.spec
    named = any(marks.get(key) for key in (keys.POD_GROUP, keys.WORKLOAD, keys.COSCHEDULING_POD_GROUP))
    names_group = bool(named or spec.scheduling_group or spec.workload_ref)
    native = (spec.scheduling_group or {}).get("podGroupName")
    group = marks.get(keys.POD_GROUP) or native or marks.get(keys.COSCHEDULING_POD_GROUP) or ""
    return PodTemplate(wishes_of(marks), spec.scheduler_name, names_group, str(group))


def wishes_of(marks: dict[str, str]) -> Wishes:
    gang, topology, preferred, mode = [
        marks.get(key, "").strip() for key in (keys.GANG, keys.TOPOLOGY, keys.PREFERRED_TOPOLOGY, keys.DISRUPTION_MODE)
    ]
    if not (gang or topology or preferred or mode):
        return NO_WISHES
    if gang.lower() == "false":
        return Wishes(gang=False)
    levels = tuple(dict.fromkeys(filter(None, map(str.strip, preferred.split(",")))))
    minimum = int(gang.lstrip("0")) if _NUMBER.fullmatch(gang) else None
    if gang.lower() not in ("", "true") and minimum is None:
        return _wrong(keys.GANG, gang, '"true", "false" or a number from 1')
    if topology and not _LABEL_KEY.fullmatch(topology):
        return _wrong(keys.TOPOLOGY, topology, "one node label")
    if len(levels) > MOST_PREFERRED or not all(map(_LABEL_KEY.fullmatch, levels)):
        return _wrong(keys.PREFERRED_TOPOLOGY, preferred, f"up to {MOST_PREFERRED} node labels with commas between")
    if mode.lower() not in ("", "all", "single"):
        return _wrong(keys.DISRUPTION_MODE, mode, "all or single")
    return Wishes(True if gang else None, minimum, topology or None, levels, mode.lower() == "all" if mode else None)


def owner_wishes(marks: dict[str, str]) -> Wishes:
    """Of an owner with one pod template, where another scheduler's minimum counts if our own key is absent."""
    found = with_their_topology(marks)
    key = next(filter(marks.get, theirs.MINIMUMS), None)
    if key is None or found.gang is not None:
        return found
    if not _NUMBER.fullmatch(marks[key].strip()):
        return _wrong(key, marks[key], "a number from 1")
    return found.over(Wishes(gang=True, minimum=int(marks[key].strip().lstrip("0")), only_theirs=True))


def with_their_topology(marks: dict[str, str]) -> Wishes:
    """Of any owner. Each of KAI's topology keys counts if ours for the same is absent."""
    found = wishes_of(marks)
    for own, key in ((keys.TOPOLOGY, theirs.KAI_TOPOLOGY), (keys.PREFERRED_TOPOLOGY, theirs.KAI_PREFERRED)):
        if key in marks and not marks.get(own) and found.gang is not False:
            level = wishes_of({own: marks[key]})
            level = _wrong(key, marks[key], "one node label") if level.problem else level
            found = found.over(replace(level, only_theirs=level.asks))
    return found


def recover_after(marks: dict[str, str]) -> str | None:
    """As it is written. It stands apart from the wishes, since it calls for no group and can change at any time."""
    return marks.get(keys.RECOVER_AFTER, "").strip() or None


def _wrong(key: str, value: str, expected: str) -> Wishes:
    return Wishes(problem=f"{key} must be {expected}, not {value[:100]!r}")
