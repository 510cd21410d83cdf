import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from py_scheduler.files import snapshots
from py_scheduler.model import keys
from py_scheduler.model.kinds import KINDS
from tests.support.commands import data, prose, run
from tests.support.scenario import GPU, composite, flatten, group, leaf, node, nodes, pod

DEMO = Path(__file__).parents[2] / "examples" / "demo"


def simulate(*items, flags=()):
    return data("simulate", *flags, given=items)


def manifest(api_version, kind, name, annotations=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "annotations": annotations}, **fields}


def template(cpu=1, **spec):
    return {"spec": {"containers": [{"name": "main", "resources": {"limits": {"cpu": cpu}}}], **spec}}


def bare(name, **spec):
    return manifest("v1", "Pod", name, **template(**spec))


def job(count, annotations=None):
    return manifest("batch/v1", "Job", "train", annotations, spec={"parallelism": count, "template": template()})


def priority_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def test_the_three_keys_hold_only_what_the_simulation_did():
    running = [pod("old", on="n0", cpu=3), pod("kept", on="n0", priority=100)]
    gated = pod("gated", schedulingGates=[{"name": "quota"}])
    assert simulate(nodes(1), running, pod("urgent", cpu=3, priority=10), pod("large", cpu=9), gated) == {
        "placements": {"default/urgent": "n0"},
        "pending": {
            "default/gated": "It waits for its scheduling gates: quota.",
            "default/large": "0/1 nodes are available: 1 Insufficient cpu.",
        },
        "evictions": ["default/old"],
        "later": [],
    }


def test_pending_pods_fail_the_command_only_on_request():
    given = [nodes(1), pod("small"), pod("large", cpu=9)]
    assert "1 placed, 1 pending, 0 evicted, on 1 node." in prose("simulate", given=given)
    assert "1 pod would stay pending" in run("simulate", "--require-all", given=given, status=1).stderr
    run("simulate", "--require-all", given=given[:2])


def test_the_order_of_documents_does_not_matter():
    given = flatten([nodes(3), composite(2, a=leaf(3), b=leaf(2, 5)), job(4), bare("x"), bare("z", cpu=2)])
    outcomes = [simulate(random.Random(seed).sample(given, len(given))) for seed in range(4)]
    assert outcomes[0]["placements"] and outcomes[0]["pending"]
    assert all(outcome == outcomes[0] for outcome in outcomes)


def test_two_replica_keys_in_the_1_35_spelling_are_two_gangs():
    templates = [{"name": "w", "policy": {"gang": {"minCount": 3}}}]
    workload = manifest("scheduling.k8s.io/v1alpha1", "Workload", "wl", spec={"podGroups": templates})
    pods = [
        bare(f"p-{key}-{index}", workloadRef={"name": "wl", "podGroup": "w", "podGroupReplicaKey": key})
        for index in range(3)
        for key in "ab"
    ]
    assert list(simulate(nodes(2, cpu=2), workload, pods)["placements"]) == [f"default/p-a-{n}" for n in range(3)]


@pytest.mark.parametrize(("count", "placed"), [(2, 4), (1, 0)])
def test_a_tree_in_the_1_37_spelling_is_placed_whole(count, placed):
    groups = [group("top", 2, kind="CompositePodGroup"), group("a", 2, parent="top"), group("b", 2, parent="top")]
    native = [each | {"apiVersion": "scheduling.k8s.io/v1alpha3"} for each in groups]
    pods = [bare(f"{name}{index}", schedulingGroup={"podGroupName": name}) for name in "ab" for index in range(2)]
    assert len(simulate(nodes(count, cpu=2), native, pods)["placements"]) == placed


def jobset(**spec):
    roles = [{"name": "w", "replicas": 2, "template": {"spec": {"parallelism": 3, "template": template()}}}]
    return manifest("jobset.x-k8s.io/v1alpha2", "JobSet", "set", spec={"replicatedJobs": roles, **spec})


def replicated(kind, annotations=None, **spec):
    return manifest("apps/v1", kind, "web", annotations, spec={"replicas": 6, "template": template(), **spec})


LWS = {"replicas": 2, "leaderWorkerTemplate": {"size": 3, "workerTemplate": template()}}


@pytest.mark.parametrize(
    ("workload", "placed_on_four_cpus"),
    [
        (job(6), 4),
        (job(6, {keys.GANG: "true"}), 0),
        (replicated("Deployment"), 4),
        (replicated("StatefulSet", {keys.GANG: "true"}, podManagementPolicy="Parallel"), 0),
        (jobset(), 0),
        (manifest("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "serve", spec=LWS), 3),
    ],
)
def test_workloads_are_expanded_into_pods_and_gangs(workload, placed_on_four_cpus):
    assert len(simulate(nodes(2), workload)["placements"]) == 6
    tight = simulate(nodes(1), workload)
    assert (len(tight["placements"]), len(tight["pending"])) == (placed_on_four_cpus, 6 - placed_on_four_cpus)


def owned(name, kind, owner, **how):
    return pod(name, owner=(kind, owner), **{"on": "n0", **how})


WEB = owned("web-abc-x", "ReplicaSet", "web-abc", labels={"pod-template-hash": "abc"})
REVISION = replicated("ReplicaSet", replicas=2)
REVISION["metadata"] = {
    "name": "web-abc",
    "ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "u", "controller": True}],
}
THREE_TO_DO = manifest("batch/v1", "Job", "train", spec={"parallelism": 3, "completions": 3, "template": template()})


@pytest.mark.parametrize(
    ("given", "made"),
    [
        ([job(1), owned("x", "Job", "train")], []),
        ([job(3, {keys.GANG: "true"}), owned("x", "Job", "train")], ["train-0", "train-1"]),
        ([job(1), owned("x", "Job", "train", phase="Failed")], ["train-0"]),
        ([THREE_TO_DO, owned("x", "Job", "train"), owned("z", "Job", "train", phase="Succeeded")], ["train-0"]),
        (
            [job(2), owned("x", "Job", "train", labels={"batch.kubernetes.io/job-completion-index": "0"})],
            ["train-1"],
        ),
        ([replicated("Deployment", replicas=1), WEB], []),
        ([replicated("Deployment", replicas=3), WEB], ["web-0", "web-1"]),
        ([replicated("Deployment", replicas=2), REVISION, WEB], ["web-0"]),
        ([replicated("Deployment", replicas=2), REVISION], ["web-abc-0", "web-abc-1"]),
        ([replicated("StatefulSet", replicas=3), owned("web-1", "StatefulSet", "web")], ["web-0", "web-2"]),
    ],
)
def test_a_workload_gets_only_the_pods_that_it_lacks(given, made):
    outcome = simulate(nodes(2), given)
    assert (list(outcome["placements"]), outcome["pending"]) == ([f"default/{name}" for name in made], {})


@pytest.mark.parametrize(
    ("api_version", "kind", "advice"),
    [
        ("jobset.x-k8s.io/v1alpha2", "Jobset", "use JobSet"),
        ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerset", "use LeaderWorkerSet"),
        ("apps/v1", "Deploymnt", "use Deployment"),
        ("batch/v1", "Jobs", "use Job"),
        ("v1", "PersistentVolumeclaim", "use PersistentVolumeClaim"),
        ("v1", "Job", "use apiVersion batch/v1"),
        ("apps/v1", "Pod", "use apiVersion v1"),
        ("scheduling.py-schedular.io/v1alpha3", "PodGroup", f"did you mean {keys.GROUP}"),
        ("resource.k8s.io/v1", "deviceclass", "use DeviceClass"),
        ("scheduling.volcano.sh/v1beta1", "Podgroup", "use PodGroup"),
        ("kubeflow.org/v1", "PytorchJob", "use PyTorchJob"),
    ],
)
def test_a_slip_in_a_kind_that_we_use_is_not_passed_over(api_version, kind, advice):
    assert advice in run("simulate", given=[manifest(api_version, kind, "x")], status=2).stderr


def test_kinds_that_only_look_like_ours_are_passed_over():
    alike = [("v1", "PodTemplate"), ("v1", "ServiceAccount"), ("apps/v1", "DaemonSet"), ("batch.volcano.sh/v1", "Job")]
    alike.append(("scheduling.volcano.sh/v1beta1", "PodGroup"))
    assert simulate(nodes(1), [manifest(*each, "x") for each in alike])["pending"] == {}


def test_an_empty_file_among_others_gives_a_warning(tmp_path):
    (empty := tmp_path / "job.yaml").touch()
    assert f"no objects in {empty}" in run("simulate", "-f", empty, given=[nodes(1)]).stderr


@pytest.mark.parametrize(("reserved", "other"), [("n0", "n1"), ("n1", "n0")])
def test_the_operators_reservations_are_kept(reserved, other):
    gang = leaf(2, cpu=2).named("job")
    gang[0]["status"] = {"reservation": {"nodes": [reserved]}}
    running = [pod("a", on="n0", cpu=3), pod("b", on="n1", cpu=3)]
    assert simulate(nodes(2), running, gang, pod("small", created=1))["placements"] == {"default/small": other}


def test_pods_listed_without_their_job_are_placed():
    assert simulate(nodes(1), pod("train-x", owner=("Job", "train")))["placements"] == {"default/train-x": "n0"}


def test_a_stateful_set_gets_its_claims():
    claims = [{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}]
    disks = manifest("storage.k8s.io/v1", "StorageClass", "disk", {snapshots.DEFAULT_CLASS: "true"})
    disks |= {"provisioner": "disk.example", "volumeBindingMode": "WaitForFirstConsumer"}
    database = replicated("StatefulSet", volumeClaimTemplates=claims)
    assert len(simulate(nodes(2), database, disks)["placements"]) == 6
    assert len(simulate(nodes(2), database)["pending"]) == 6


HOST_NETWORK = {"hostNetwork": True, "containers": [{"name": "main", "ports": [{"containerPort": 80}]}]}
HEAVY = manifest("node.k8s.io/v1", "RuntimeClass", "vm", overhead={"podFixed": {"cpu": 2}})


@pytest.mark.parametrize(
    ("given", "placed"),
    [
        ([bare("a", cpu=3), bare("b", cpu=3)], "a"),
        ([bare(name, resources={"limits": {"cpu": 3}}, containers=[{"name": "main"}]) for name in "ab"], "a"),
        ([bare(name, resources={"limits": {"cpu": 3}}) for name in "ab"], "ab"),
        ([bare(name, **HOST_NETWORK) for name in "ab"], "a"),
        ([HEAVY, *(bare(name, runtimeClassName="vm") for name in "ab")], "a"),
        ([bare("a", cpu=3), bare("b", cpu=3, priorityClassName="system-node-critical")], "b"),
        ([priority_class("usual", 5, globalDefault=True), bare("a", cpu=3, priority=1), bare("b", cpu=3)], "b"),
        ([priority_class("up", 5), pod("old", on="n0", cpu=4), bare("a", priorityClassName="up")], "a"),
        (
            [priority_class("up", 5, preemptionPolicy="Never"), pod("old", on="n0", cpu=4)]
            + [bare("a", priorityClassName="up")] * 2,
            "",
        ),
    ],
)
def test_the_api_servers_defaults_apply(given, placed):
    machine = manifest("v1", "Node", "n0", status={"capacity": {"cpu": 4, "pods": 10}, "allocatable": None})
    assert list(simulate(machine, given)["placements"]) == [f"default/{name}" for name in placed]


def test_a_pod_is_planned_by_its_profile_or_else_the_first(tmp_path):
    lax = {"schedulerName": "lax", "plugins": {"filter": {"disabled": [{"name": "NodeResourcesFit"}]}}}
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (path := tmp_path / "config.json").write_text(json.dumps(config | {"profiles": [{"schedulerName": "a"}, lax]}))
    pods = bare("own", cpu=9, schedulerName="lax"), bare("other", cpu=9, schedulerName="volcano")
    outcome = simulate(nodes(1), pods, flags=("--config", path))
    assert (list(outcome["placements"]), list(outcome["pending"])) == (["default/own"], ["default/other"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_give_the_same_result(encoding):
    text = yaml.safe_dump_all(nodes(4, cpu=32, gpu=8, zone="a")) + "---\n" + (DEMO / "training.yaml").read_text()
    clean = data("simulate", given=text)
    assert len(clean["placements"]) == 6
    assert data("simulate", given=text.replace("\n", "\r\n").encode(encoding)) == clean


POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - name: main\n"
JOB = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: j}\nspec:\n"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (POD + "    resources:\n      limits:\n        memory: 1GB\n", 9, "'1GB' is not a quantity"),
        (POD + "    resources:\n      requests:\n        cpu: 1,5\n", 9, "'1,5' is not a quantity"),
        (POD + "    resources:\n    requests: {cpu: 1}\n", 8, "check the indentation"),
        (POD + "    resource: {}\n", 7, "did you mean resources?"),
        (POD + "  nodeSelector:\n    gpu: true\n", 7, "put it in quotes"),
        (POD + "  priorityClassName: high\n", 7, "no PriorityClass high"),
        (POD + "---\n" + POD + "  priority: 1\n", 8, "differs from the one at <stdin>:1"),
        ("apiVersion: v1\nkind: Node\nmetadata: {name: a}\nstatus:\n  capacity: {memory: 8GB}\n", 5, "8GB"),
        ("apiVersion: v1\nkind: Node\n", 1, "metadata.name: is required"),
        (JOB + "  parallelism: 2000000000\n", 4, "more than 1,000,000 pods"),
        (JOB + "  template:\n    spec:\n      containers: [{}]\n      tolerations: 5\n", 8, "tolerations"),
        (yaml.safe_dump(group("g", 2)).replace("minCount", "minCuont"), 9, "did you mean minCount?"),
        ("apiVersion: snapshot.py-scheduler.io/v2\nkind: Snapshot\n", 1, "upgrade"),
    ],
)
def test_a_mistake_names_its_line_and_cause(text, line, cause):
    error = run("simulate", given=text, status=2).stderr
    assert error.startswith(f"error: <stdin>:{line}: ") and cause in error


def test_every_kind_can_be_put_in_a_snapshot():
    assert {kind.kind for kind in KINDS.values()} <= snapshots.READ_AS.keys()


def test_a_snapshot_of_the_first_format_is_read_at_its_own_time_and_files_override_it(tmp_path):
    """After two minutes the gang reserves the node, so the small pod may no longer take the free half."""

    def at(time):
        served = flatten([node("n0", gpu=2), pod("old", on="n0", gpu=1), leaf(2, gpu=1), pod("new", gpu=1, created=5)])
        for each in served:
            each["metadata"] |= {"uid": each["metadata"]["name"], "resourceVersion": "1"}
        header = {"apiVersion": "snapshot.py-scheduler.io/v1", "kind": "Snapshot", "takenAt": time}
        (path := tmp_path / "snapshot.json").write_bytes(b"".join(snapshots.as_lines([header, *served])))
        return path

    assert data("simulate", "-f", at("1970-01-01T00:00:10Z"))["placements"] == {"default/new": "n0"}
    assert data("simulate", "-f", at("1970-01-01T00:10:00Z"))["placements"] == {}
    larger = node("n0", resources={GPU: "4"})
    assert len(data("simulate", "-f", at("1970-01-01T00:10:00Z"), given=[larger])["placements"]) == 3


def test_a_line_copied_within_a_snapshot_is_not_lost_in_silence():
    copies = [pod(name) for name in "ab"]
    for each in copies:
        each["metadata"] |= {"uid": "same", "resourceVersion": "1"}
    text = b"".join(snapshots.as_lines(snapshots.objects(copies, 0)))
    assert "<stdin>:4: metadata.uid: pod/default/a has the same uid" in run("simulate", given=text, status=2).stderr


def test_a_snapshot_that_was_edited_is_read_right_or_says_what_is_wrong():
    served = flatten([node("n0"), leaf(2)])
    for each in served:
        each["metadata"] |= {"uid": each["metadata"]["name"], "resourceVersion": "1"}
    text = b"".join(snapshots.as_lines(snapshots.objects(served, 0))).decode()
    assert len(data("simulate", given=text.replace('"minCount":2', '"minCount":2.0'))["placements"]) == 2
    quoted = run("simulate", given=text.replace('"minCount":2', '"minCount":"2"'))
    assert quoted.stderr.startswith("warning: <stdin>:4: PodGroup job can't be read")
    assert "must not be empty" in run("simulate", given=text.replace('"name":"n0"', '"name":""'), status=2).stderr


def test_files_are_simulated_without_the_kubernetes_client():
    command = [sys.executable, "-X", "importtime", "-m", "py_scheduler", "simulate", "-f", DEMO]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "6 pending" in done.stdout and " kubernetes" not in done.stderr and " aiohttp" not in done.stderr
