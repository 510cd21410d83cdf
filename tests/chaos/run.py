"""One chaos run. In each round trees compete for a small cluster, and the leader is struck between two binds."""

import random
import signal
from collections import Counter
from contextlib import suppress

from py_scheduler.kube.api import ApiError, Unreachable
from py_scheduler.kube.claims import CLAIMS
from py_scheduler.sandbox.control_plane import Sandbox
from tests.chaos.observer import RIVAL, Observer, cpus, uses_node
from tests.chaos.trees import SORTS, Tree
from tests.support import deployment
from tests.support.allocations import lacking, leaked
from tests.support.cluster import Cluster, pod
from tests.support.operator import Operator, configuration
from tests.support.proxy import Fault, Proxy
from tests.support.waiting import wait_until

NODES, CPUS = 4, 3
PATIENCE = 120
ODDS = {Fault.TOO_MANY: 0.03, Fault.ERROR: 0.04, Fault.DELAY: 0.05, Fault.DROPPED: 0.02}
ODDS |= {Fault.LOST_REPLY: 0.04, Fault.ERROR_REPLY: 0.03, Fault.CUT: 0.1, Fault.EXPIRED: 0.05}
LEASE = {"leaderElect": True, "resourceNamespace": "py-scheduler"}
LEASE |= {"leaseDuration": "5s", "renewDeadline": "3s", "retryPeriod": "500ms"}


class Chaos:
    def __init__(self, cluster, proxy, observer, seed, say):
        self._cluster = cluster
        self._proxy = proxy
        self._observer = observer
        self._rng = random.Random(seed)
        self._say = say
        self._trees = []
        self._lone = []
        self._struck = None  # the process that was last killed or paused
        self.counts = Counter()
        sandbox = cluster.sandbox
        flag = configuration(sandbox.directory / "chaos.json", gang={"rollbackAfterSeconds": 2}, leaderElection=LEASE)
        kubeconfig = proxy.reroute(deployment.operator_kubeconfig(sandbox))
        self._replicas = [Operator(sandbox, kubeconfig, flag) for _ in range(2)]

    def round(self, number):
        """The faults of a round stop before its outcome is judged."""
        rng, cluster = self._rng, self._cluster
        blow = (signal.SIGKILL, signal.SIGSTOP)[number // len(SORTS) % 2 ^ number % 2]
        self._wait(self._leader, "a leader")
        self._proxy.chance(rng.random(), ODDS, lambda request: not request.path.endswith("accessreviews"))
        self._proxy.break_watches(Fault.CUT, lambda _: rng.random() < 0.3)
        target = Tree.random(rng, f"r{number}", SORTS[(number + 1) % len(SORTS)])
        leader = self._strike(target, blow)
        if number % 3 != 2:
            self._take_all_room(number)
        self._proxy.hook = None
        self._trees += [target, *(others := [Tree.random(rng, f"r{number}x{index}") for index in range(3)])]
        lone = [pod(f"lone-{number}-{index}", cpu=rng.randint(1, CPUS)) for index in range(2)]
        self._lone += [each["metadata"]["name"] for each in lone]
        manifests = [*lone, *(manifest for tree in others for manifest in tree.manifests())]
        cluster.create_all(rng.sample(manifests, len(manifests)))
        if number % 4 == 1:
            self.counts["API server restarts"] += 1
            cluster.sandbox.restart_api_server()
        self._wait(self._leader, "a new leader")
        leader.signal(signal.SIGCONT)
        self._proxy.calm()
        self._wait(self._nothing_is_left_short, "short trees to be completed, rolled back or reported")
        self._wait(self._devices_are_in_order, "devices to be allocated for the pods that run, and for no others")
        self._say(f"round {number}: {blow.name} during a {target.sort} tree, which is {self._phase(target)}")
        for each in cluster.list("Pod"):
            if each["metadata"]["name"].startswith(RIVAL):
                cluster.delete("Pod", each["metadata"]["name"], force=True)
        self._proxy.chance(rng.random(), ODDS, lambda request: "/leases" not in request.path)
        self._wait(self._run_to_the_end, "everything to be bound in its turn")
        self._proxy.calm()
        self._wait(self._devices_are_in_order, "all devices to be freed")

    def verdict(self):
        self._wait(lambda: all(job["status"].get("conditions") for job in self._cluster.list("Job")), "the Jobs to end")
        ends = [(job["metadata"]["name"], job["status"]["conditions"]) for job in self._cluster.list("Job")]
        failed = [f"Job {name} failed" for name, end in ends if any("Fail" in condition["type"] for condition in end)]
        self.counts["trees bound whole"] = sum(tree.was_whole for tree in self._trees)
        self.counts["pods rolled back"] = len(self._observer.rolled_back)
        return sorted({*self._observer.violations, *failed})

    def _wait(self, condition, what):
        def supervised():
            for replica in self._replicas:
                if "\nTraceback" in replica.output or "internal error" in replica.output:
                    raise RuntimeError(replica.output)
                if not replica.alive:
                    replica.restart()
            with suppress(Unreachable):
                return condition()

        def details():
            return "\n".join([self._cluster.describe(), *(replica.output[-6000:] for replica in self._replicas)])

        return wait_until(supervised, what, timeout=PATIENCE, details=details)

    def _leader(self):
        fit = (replica for replica in self._replicas if replica.alive and replica.process is not self._struck)
        return next((replica for replica in fit if replica.logged("ready")), None)

    def _strike(self, tree, blow):
        """Lets one bind of the tree through, and then stops the leader."""
        binds = []

        def only_the_first(request):
            if request.is_bind and f"/pods/{tree.name}-" in request.path:
                binds.append(request.path)
                return None if request.path == binds[0] else Fault.DROPPED
            return None

        self._proxy.hook = only_the_first
        self._cluster.create_all(tree.manifests())
        leader = self._wait(lambda: tree.running(self._cluster.list("Pod")) and self._leader(), "the tree's first bind")
        leader.signal(blow)
        self._struck = leader.process
        self.counts["leaders killed" if blow == signal.SIGKILL else "leaders paused"] += 1
        self.counts["claims left allocated by those"] += len(
            leaked(self._cluster.list(CLAIMS), self._cluster.list("Pod"))
        )
        return leader

    def _take_all_room(self, number):
        """Another scheduler fills the cluster while we have no leader, so that the short tree can't be completed."""
        others = [replica for replica in self._replicas if replica.process is not self._struck]
        for replica in others:
            replica.signal(signal.SIGSTOP)
        for node, free in self._free(self._cluster.list("Pod")).items():
            if free:
                rival = pod(f"{RIVAL}-{number}-{node}", cpu=free, nodeName=node, schedulerName="default-scheduler")
                self._cluster.create(rival)
        for replica in others:
            replica.signal(signal.SIGCONT)

    def _free(self, pods):
        free = {f"node-{index}": CPUS for index in range(NODES)}
        for each in filter(uses_node, pods):
            free[each["spec"]["nodeName"]] -= cpus(each)
        return free

    def _phase(self, tree):
        return self._cluster.status(tree.name, "CompositePodGroup")[0]

    def _nothing_is_left_short(self):
        jobs, pods = self._cluster.list("Job"), self._cluster.list("Pod")
        degraded = 0
        for tree in self._trees:
            if tree.running(pods) and (missing := tree.lacks(pods, jobs)):
                assert not tree.may_roll_back, f"{tree.name} is short, and could be rolled back"
                assert sum(self._free(pods).values()) < missing, f"{tree.name} could be completed"
                assert self._phase(tree) == "Degraded", f"{tree.name} is short and doesn't say so"
                degraded += 1
        self.counts["trees reported Degraded"] += degraded
        return True

    def _devices_are_in_order(self):
        pods, claims = self._cluster.list("Pod"), self._cluster.list(CLAIMS)
        faults = leaked(claims, pods) + [fault for each in filter(uses_node, pods) for fault in lacking(each, claims)]
        assert not faults, faults
        return True

    def _run_to_the_end(self):
        """Lets whatever is whole finish, which makes room for the rest."""
        jobs, pods = self._cluster.list("Job"), self._cluster.list("Pod")
        finishing = [each for each in pods if each["metadata"]["name"] in self._lone and uses_node(each)]
        for tree in self._trees:
            tree.was_whole |= not tree.lacks(pods, jobs)
            finishing += tree.running(pods) if tree.was_whole else []
        for each in finishing:
            if each["status"]["phase"] == "Running":
                with suppress(ApiError):
                    self._cluster.finish(each["metadata"]["name"])
        assert all(tree.was_whole for tree in self._trees), [tree.name for tree in self._trees if not tree.was_whole]
        return all(each["status"]["phase"] in ("Succeeded", "Failed") for each in pods)


def run(seed, rounds, say=print):
    """The violations, the faults that struck, and counts of what became of the trees."""
    with Sandbox(crds=True, device_gates=True) as sandbox, Cluster(sandbox) as cluster, Proxy(sandbox) as proxy:
        cluster.add_nodes_with_devices(NODES, cpu=CPUS, gpus=CPUS)
        with Observer(cluster, CPUS) as observer:
            chaos = Chaos(cluster, proxy, observer, seed, say)
            for number in range(rounds):
                chaos.round(number)
            violations = chaos.verdict()
    return violations, Counter({fault.name: count for fault, count in proxy.faults.items()}), chaos.counts
