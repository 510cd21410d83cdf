"""The workloads of a run: what is drawn for each, and its manifests."""

from dataclasses import dataclass

from py_scheduler.sandbox.kubelet import EXIT_CODE_ON_DELETE, TERMINATE_AFTER
from py_scheduler.sandbox.silence import UNREACHABLE
from tests.lifecycle.observer.gangs import GANG, POD_GROUP
from tests.support.cluster import group, owner, pod
from tests.support.devices import ONE_GPU

KINDS = ("Job", "StatefulSet", "Deployment")
EXIT_CODES = (0, 143)
LARGEST = 6
FITS_NOWHERE = 64  # CPUs
URGENT = "urgent"  # a PriorityClass

_IGNORE = [
    {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
    {"action": "Ignore", "onExitCodes": {"operator": "NotIn", "values": [0]}},
]
# Further fields of the owner's spec, by kind and by the name of the style.
STYLES = {
    "Job": {
        "plain": {"backoffLimit": 1000},
        "fragile": {"backoffLimit": 0},
        "tolerant": {"podFailurePolicy": {"rules": _IGNORE}},
        "indexed": {"completionMode": "Indexed", "podFailurePolicy": {"rules": _IGNORE}},
        "giving up indexes": {"completionMode": "Indexed", "backoffLimitPerIndex": 0},
    },
    "StatefulSet": {"parallel": {"podManagementPolicy": "Parallel"}},
    "Deployment": {
        "surging": {},
        "not surging": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}},
        "recreating": {"strategy": {"type": "Recreate"}},
    },
}


@dataclass
class Workload:
    name: str
    kind: str
    style: str
    size: int
    number: int | None  # a fixed minimum; without one, the minimum follows the size
    by_hand: bool  # its pods name a PodGroup that we write
    cpu: int
    exit_code: int  # of a pod that is deleted
    terminate_after: float
    toleration: int  # seconds on a silent node
    urgent: bool
    completions: int | None
    gpu: str = "no GPU"  # one of ONE_GPU
    image: int = 0
    suspended: bool = False

    @classmethod
    def random(cls, rng, name, kinds, exit_codes, devices):
        kind, size = rng.choice(kinds), rng.randint(2, 5)
        return cls(
            name=name,
            kind=kind,
            style=rng.choice(list(STYLES[kind])),
            size=size,
            number=rng.randint(2, size) if rng.random() < 0.25 else None,
            by_hand=rng.random() < 0.35,
            cpu=rng.choice((1, 1, 1, 2)),
            exit_code=rng.choice(exit_codes),
            terminate_after=rng.choice((0, 0, 0, 0.3, 1.5)),
            toleration=rng.choice((0, 0, 1, 300)),
            urgent=rng.random() < 0.15,
            completions=size + rng.choice((0, 1, size)) if kind == "Job" else None,
            gpu=rng.choice(list(ONE_GPU)) if devices else "no GPU",
        )

    @property
    def size_field(self):
        return "parallelism" if self.kind == "Job" else "replicas"

    def group(self):
        manifest = group(self.name, self.number or max(1, min(self.size, self.completions or self.size)))
        if self.style == "fragile":
            manifest["spec"]["disruptionMode"] = {"all": {}}
        return manifest

    def owner(self):
        spec = {self.size_field: self.size, **STYLES[self.kind][self.style]}
        if self.kind == "Job":
            spec |= {"completions": self.completions, "suspend": self.suspended}
        manifest = owner(self.kind, self.name, self._pod(), **spec)
        if not self.by_hand:
            manifest["metadata"]["annotations"] = {GANG: str(self.number or "true")}
        return manifest

    def _pod(self):
        toleration = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute"}
        manifest = pod(
            "",
            cpu=self.cpu,
            labels={POD_GROUP: self.name} if self.by_hand else {},
            annotations={EXIT_CODE_ON_DELETE: str(self.exit_code), TERMINATE_AFTER: str(self.terminate_after)},
            tolerations=[toleration | {"tolerationSeconds": self.toleration}],
            priorityClassName=URGENT if self.urgent else "",
            **ONE_GPU[self.gpu],
        )
        manifest["spec"]["containers"][0]["image"] += f":{self.image}"
        return manifest

    def __str__(self):
        return (
            f"{self.name}: {'urgent ' * self.urgent}{self.style} {self.kind} of {self.size} x {self.cpu} CPU "
            f"and {self.gpu}, {'PodGroup' if self.by_hand else 'derived gang'} of {self.number or 'all'}, "
            f"exit code {self.exit_code}" + (f", {self.completions} completions" if self.completions else "")
        )
