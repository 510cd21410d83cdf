"""The trees of a chaos run, and what the pods on the API server say of them."""

from dataclasses import dataclass

from py_scheduler.model import keys
from py_scheduler.sandbox.kubelet import EXIT_CODE_ON_DELETE
from tests.chaos.observer import uses_node
from tests.support.cluster import group, members, owner, pod
from tests.support.devices import ONE_GPU

IGNORE_DISRUPTION = {
    "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]
}
# The fields of each sort of Job, and whether it can be rolled back without loss.
JOBS = {
    "tolerant": ({"backoffLimit": 0, "podFailurePolicy": IGNORE_DISRUPTION}, True),
    "fragile": ({"backoffLimit": 0}, False),
    "patient": ({"backoffLimit": 100}, True),
}
SORTS = ["bare", *JOBS]


@dataclass
class Tree:
    """Every pod asks for one CPU and at most one GPU, and every leaf needs all of its pods."""

    name: str
    sort: str
    leaves: dict
    exit_code: int  # of a pod that is deleted
    gpu: str  # one of ONE_GPU
    was_whole: bool = False

    @classmethod
    def random(cls, rng, name, sort=None):
        """A tree of a given sort is the one during which the leader is struck, and always has devices."""
        leaves = {f"{name}-{letter}": rng.randint(2, 3) for letter in "ab"[: rng.randint(1, 2)]}
        return cls(
            name,
            sort or rng.choice(SORTS),
            leaves,
            rng.choice((143, 0)),
            rng.choice(list(ONE_GPU)[1:] if sort else list(ONE_GPU)),
        )

    @property
    def size(self):
        return sum(self.leaves.values())

    @property
    def may_roll_back(self):
        return self.sort in JOBS and JOBS[self.sort][1]

    def manifests(self):
        found = [group(self.name, len(self.leaves), kind="CompositePodGroup")]
        annotations = {EXIT_CODE_ON_DELETE: str(self.exit_code)}
        for leaf, size in self.leaves.items():
            found.append(group(leaf, size, parent=self.name))
            if self.sort == "bare":
                found += members(leaf, size, annotations=annotations, **ONE_GPU[self.gpu])
            else:
                template = pod("", labels={keys.POD_GROUP: leaf}, annotations=annotations, **ONE_GPU[self.gpu])
                found.append(owner("Job", leaf, template, parallelism=size, completions=size, **JOBS[self.sort][0]))
        return found

    def lacks(self, pods, jobs):
        """How many more pods must run. A Job never replaces a pod that exits 0, even one that was rolled back.

        List the Jobs before the pods, so that no pod counts both as running and as done.
        """
        done = sum(job["status"].get("succeeded", 0) for job in jobs if job["metadata"]["name"] in self.leaves)
        return self.size - done - len(self.running(pods))

    def running(self, pods):
        mine = (each for each in pods if each["metadata"].get("labels", {}).get(keys.POD_GROUP) in self.leaves)
        return [each for each in mine if uses_node(each) and "deletionTimestamp" not in each["metadata"]]
