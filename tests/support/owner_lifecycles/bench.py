"""What the scenarios run on: one operator for all, and for each a namespace with a record of its binds."""

from contextlib import contextmanager

import pytest

from py_scheduler.kube.resources import COMPOSITE_POD_GROUPS, POD_GROUPS, PODS
from tests.support import deployment
from tests.support.cluster import Cluster, pod
from tests.support.controller_manager import CONTROLLER_MANAGER
from tests.support.mirror import Mirror
from tests.support.operator import Operator
from tests.support.owners import JOBSETS, LEADER_WORKER_SETS

# The labels of a pod that `RecordedCluster` takes no note of.
UNRECORDED = {"unrecorded": ""}


class Bench:
    """An operator under the shipped RBAC, on a sandbox that has both kinds of owner. `how`: keywords of `Operator`."""

    def __init__(self, sandbox, **how):
        self.sandbox = sandbox
        # Left running, the garbage collector would take up to 30 s to notice the owners' kinds.
        (manager := sandbox.components[CONTROLLER_MANAGER]).kill()
        sandbox.components[CONTROLLER_MANAGER] = sandbox.start(CONTROLLER_MANAGER, manager.popen.args)
        self.operator = Operator(sandbox, deployment.operator_kubeconfig(sandbox), **how)
        self.operator.wait_for("ready")

    @contextmanager
    def outage(self, killed):
        """If `killed`, the operator gets SIGKILL before the block, and a new one is ready after it."""
        if killed:
            self.operator.kill()
        try:
            yield
        finally:
            if killed:
                self.operator.restart()
                self.operator.wait_for("ready")

    def restart_if(self, killed):
        with self.outage(killed):
            pass


class Scenarios:
    @pytest.fixture
    def cluster(self, bench):
        bench.sandbox.check()
        first = len(bench.operator.processes) - 1
        with RecordedCluster(bench.sandbox) as cluster:
            yield cluster
        output = "".join(process.log.read_text() for process in bench.operator.processes[first:])
        print("\n".join(line for line in output.splitlines() if cluster.namespace in line))
        bench.sandbox.check()
        bench.operator.process.check()
        assert "internal error" not in output and "cannot handle an object" not in output


class RecordedCluster(Cluster):
    """It notes when each pod was created and when it was bound, even if the pod is soon gone.

    A time is a resourceVersion, which in one etcd orders the writes to all kinds. A pod is *new* until `starts` has
    seen it running. The scenarios use nodes of one CPU and pods of one CPU, so room is a number of nodes.
    """

    def __enter__(self):
        super().__enter__()
        self._created, self._bound, self._names = {}, {}, {}
        self._old, self._cordoned = set(), []
        self._pods = Mirror(self, PODS, self._note).__enter__()
        return self

    def __exit__(self, *_):
        self._pods.__exit__()
        for kind in (JOBSETS, LEADER_WORKER_SETS):
            self.run(self.api.delete(kind.path(self.namespace)))
        super().__exit__()

    def pods(self, prefix=""):
        """The pods whose names start so, sorted by name."""
        ours = [each for each in self._pods.all() if each["metadata"]["uid"] in self._names]
        return sorted((each for each in ours if name_of(each).startswith(prefix)), key=name_of)

    def nodes_of(self, prefix):
        return [each["spec"]["nodeName"] for each in self.pods(prefix)]

    def groups(self):
        return [(kind, name_of(each)) for kind in (COMPOSITE_POD_GROUPS, POD_GROUPS) for each in self.list(kind)]

    def cordon(self, *nodes):
        """Takes these nodes' room away, and returns once the operator knows. Their pods run on."""
        for node in nodes:
            self.patch("Node", node, {"spec": {"unschedulable": True}})
        self._cordoned += nodes
        self._probe(f"{len(self._cordoned)} node(s) were unschedulable")

    def catch_up(self):
        """Returns once the operator has planned the pods that exist."""
        self._probe("Insufficient")

    def waits(self, count):
        """Waits until `count` new pods are told that they don't fit. Fails as soon as any new pod has been bound."""

        def told():
            pods = self._new()
            leaving = any("deletionTimestamp" in each["metadata"] for each in self.pods())
            return not leaving and len(pods) == count and all("Insufficient" in _why(each) for each in pods)

        self.wait_until(lambda: self._new_binds() or told(), f"{count} pods to be told that they don't fit")
        # They may have been told while the old pods still held room. The probe is planned after them.
        self.catch_up()
        self._assert_no_bind(before=float("inf"), why="with too little room")

    def starts(self, count, *, gang=None, room_since=None):
        """Waits until `count` new pods run, and checks that none was bound too early.

        They are one gang, or in the order of their names gangs of `gang` pods. If nodes are cordoned, one gang must
        wait whole until they are uncordoned. `room_since` is a Node that was created to make room.
        """
        gang = gang or count
        if self._cordoned:
            self.waits(gang)
            room_since, *_ = [self.patch("Node", node, {"spec": {"unschedulable": False}}) for node in self._cordoned]
            self._cordoned = []

        def running():
            pods = self._new()
            return len(pods) == count and all(each["status"]["phase"] == "Running" for each in pods) and pods

        pods = self.wait_until(running, f"{count} new pods to run")
        if room_since:
            self._assert_no_bind(before=_time(room_since), why="with too little room")
        for first in range(0, count, gang):
            uids = [each["metadata"]["uid"] for each in pods[first : first + gang]]
            early = [self._names[uid] for uid in uids if self._bound[uid] < max(map(self._created.get, uids))]
            assert not early, f"bound before the rest of their gang existed: {early}"
        self._old = set(self._names)
        return pods

    def _new(self):
        """The new pods that are pending or running, and are not being deleted."""
        return [
            each
            for each in self.pods()
            if each["metadata"]["uid"] not in self._old
            and "deletionTimestamp" not in each["metadata"]
            and each["status"]["phase"] in ("Pending", "Running")
        ]

    def _new_binds(self):
        return {uid: time for uid, time in self._bound.copy().items() if uid not in self._old}

    def _assert_no_bind(self, before, why):
        early = [self._names[uid] for uid, time in self._new_binds().items() if time < before]
        assert not early, f"bound {why}: {early}\n{self.describe()}"

    def _probe(self, text):
        """Waits until a pod that fits nowhere is told `text`, which shows how the operator sees the cluster."""

        def told():
            metadata = {"generateName": "probe-", "labels": UNRECORDED}
            name = name_of(self.create(pod("", cpu=1000) | {"metadata": metadata}))
            why = self.wait_until(lambda: self.why(name), "the probe to be told why it waits")
            self.delete("Pod", name)
            return text in why

        self.wait_until(told, f"a probe to be told {text!r}")

    def _note(self, found):
        metadata = found["metadata"]
        if metadata["namespace"] == self.namespace and UNRECORDED.keys().isdisjoint(metadata.get("labels", {})):
            self._created.setdefault(metadata["uid"], _time(found))
            self._names[metadata["uid"]] = metadata["name"]
            if "nodeName" in found["spec"]:
                self._bound.setdefault(metadata["uid"], _time(found))


def name_of(found):
    return found["metadata"]["name"]


def _time(found):
    return int(found["metadata"]["resourceVersion"])


def _why(found):
    conditions = found["status"].get("conditions", ())
    return "".join(each.get("message", "") for each in conditions if each["type"] == "PodScheduled")
