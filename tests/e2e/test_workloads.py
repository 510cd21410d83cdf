"""Every way into a gang, against one operator under the shipped RBAC. Job and StatefulSet have their controllers."""

from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from py_scheduler.cli.main import main
from py_scheduler.kube.resources import COMPOSITE_POD_GROUPS, POD_GROUPS
from py_scheduler.model import keys
from tests.support import owners
from tests.support.cluster import pod
from tests.support.owners import install, job, part, stateful_set, wishes, workload, workload_pods

EXAMPLES = Path(__file__).parents[2] / "examples"
GANG = wishes(gang="true")
ALIAS = "scheduler-plugins-scheduler"


@pytest.fixture(scope="module", autouse=True)
def running(shared_operator):
    return shared_operator(f"--scheduler-name={keys.SCHEDULER_NAME}", f"--scheduler-name={ALIAS}")


def groups(cluster):
    """By name, without the digest."""
    return {
        each["metadata"]["name"][:-9]: each
        for kind in (COMPOSITE_POD_GROUPS, POD_GROUPS)
        for each in cluster.list(kind)
    }


def progress(cluster):
    return {name: each.get("status", {}).get("progress") for name, each in groups(cluster).items()}


def pods(cluster, phase):
    return [each["metadata"]["name"] for each in cluster.list("Pod", fields=f"status.phase={phase}")]


def refused(cluster, count):
    """Waits until this many pods have been told that they don't fit."""
    cluster.wait_until(lambda: sum("Insufficient" in cluster.why(name) for name in pods(cluster, "Pending")) == count)


def example(name):
    return list(yaml.safe_load_all((EXAMPLES / name).read_text()))


def converted(text):
    return CliRunner().invoke(main, ["convert", "-f", "-"], input=text).stdout


@pytest.mark.anywhere
def test_a_job_binds_nothing_then_all_survives_a_failure_and_ends_with_a_smaller_wave(cluster):
    cluster.add_node("a", cpu=2)
    # A failure that is ignored is replaced without the Job controller's pause of ten seconds.
    rules = [{"action": "Ignore", "onExitCodes": {"operator": "In", "values": [1]}}]
    indexed = {"completionMode": "Indexed", "podFailurePolicy": {"rules": rules}}
    cluster.create(job("train", 3, GANG, completions=4, **indexed))
    refused(cluster, 3)
    assert cluster.placements() == {}

    cluster.add_node("b", cpu=1)
    cluster.wait_until(lambda: len(pods(cluster, "Running")) == 3)
    assert groups(cluster)["train"]["spec"]["disruptionMode"] == {"all": {}}
    failed, *others = pods(cluster, "Running")
    cluster.finish(failed, succeeded=False)
    for name in others:
        cluster.finish(name)
    cluster.wait_until(lambda: len(pods(cluster, "Running")) == 2)
    for name in pods(cluster, "Running"):
        cluster.finish(name)
    cluster.wait_until(lambda: cluster.condition("Job", "train", "Complete"))
    cluster.wait_until(lambda: groups(cluster)["train"]["status"]["phase"] == "Finished")

    cluster.delete("Job", "train")
    cluster.wait_until(lambda: not groups(cluster))


@pytest.mark.anywhere
def test_a_stateful_sets_minimum_follows_its_replicas_and_an_ordered_one_is_not_stuck(cluster):
    cluster.add_node("a", cpu=5)
    cluster.create(stateful_set("store", 2, GANG, podManagementPolicy="Parallel"))
    cluster.create(stateful_set("ordered", 2, GANG))
    cluster.wait_until(lambda: progress(cluster) == {"store": "2/2", "ordered": "2/1"})
    assert "OrderedReady" in cluster.wait_until(lambda: cluster.events("StagedStart"))["ordered"]

    cluster.patch("StatefulSet", "store", {"spec": {"replicas": 4}})
    refused(cluster, 2)
    assert len(cluster.placements()) == 4
    cluster.patch("StatefulSet", "store", {"spec": {"replicas": 3}})
    cluster.wait_until(lambda: progress(cluster)["store"] == "3/3")


@pytest.mark.anywhere
def test_jobs_that_name_a_workload_wait_for_it_and_then_get_its_tree(cluster):
    cluster.add_node("a")
    serving, *jobs = example("workload.yaml")
    cluster.create_all(jobs)
    cluster.wait_until(lambda: "Workload serving doesn't exist." in map(cluster.why, pods(cluster, "Pending")))
    cluster.create(serving)
    expected = {"serving-model-0": "2/2", "serving-model-0-prefill-0": "2/2", "serving-model-0-decode-0": "3/3"}
    cluster.wait_until(lambda: progress(cluster) == expected)

    root, leaf = (groups(cluster)[name] for name in ("serving-model-0", "serving-model-0-decode-0"))
    assert leaf["spec"]["workloadRef"] == {"workloadName": "serving", "templateName": "decode"}
    assert [owner["name"] for owner in leaf["metadata"]["ownerReferences"]] == ["serving"]
    table = cluster.kubectl("get", "py-scheduler").stdout.splitlines()
    [row] = [line.split() for line in table if leaf["metadata"]["name"] in line]
    assert row[1:5] == ["gang", root["metadata"]["name"], "3/3", "Scheduled"]

    cluster.delete("CompositePodGroup", root["metadata"]["name"])
    cluster.wait_until(lambda: progress(cluster) == expected)
    assert groups(cluster)["serving-model-0"]["metadata"]["uid"] != root["metadata"]["uid"]


@pytest.mark.anywhere
def test_a_workload_that_is_created_anew_replaces_its_groups(cluster):
    cluster.add_node("a", cpu=2)
    cluster.create_all([workload("w", part("a", 3)), *workload_pods("w", "a", 3)])
    refused(cluster, 3)
    cluster.delete("Workload", "w")
    cluster.create(workload("w", part("a", 2, disruptionMode={"all": {}})))
    cluster.wait_until(lambda: progress(cluster) == {"w-a-0": "2/2"})
    assert groups(cluster)["w-a-0"]["spec"]["disruptionMode"] == {"all": {}}


@pytest.mark.anywhere
def test_the_examples_run_and_apis_installed_later_are_picked_up(cluster):
    cluster.add_node("a")
    install(cluster)
    names = {path.name for path in EXAMPLES.glob("*.yaml")} - {"upstream.yaml", "workload.yaml"}
    cluster.kubectl("apply", *(f"--filename={EXAMPLES / name}" for name in names))
    cluster.kubectl("apply", "-f", "-", stdin=converted((EXAMPLES / "upstream.yaml").read_text()))
    pretrain = cluster.get(cluster.resource("JobSet", "jobset.x-k8s.io/v1alpha2"), "pretrain")
    [llm] = example("leaderworkerset.yaml")
    cluster.create_all(
        owners.jobset_pods(pretrain) + owners.leader_worker_pods(llm, 0) + owners.leader_worker_pods(llm, 1)
    )
    sizes = {"train": 4, "store": 3, "pair": 2, "mpi": 3, "search": 2, "pretrain": 5, "llm": 6}
    expected = sorted(name for name, size in sizes.items() for _ in range(size))
    cluster.wait_until(lambda: sorted(name.split("-")[0] for name in cluster.placements()) == expected)
    shown = {"train": "4/4", "store": "3/2", "search-trial-0": "2/2", "pretrain": "2/2", "llm-1-6d5f7": "3/3"}
    cluster.wait_until(lambda: shown.items() <= progress(cluster).items())


@pytest.mark.anywhere
def test_other_projects_gangs_bind_whole_or_not_at_all(cluster, deployed):
    cluster.add_node("a", cpu=5)
    install(cluster)
    pretrain = cluster.create(owners.jobset("js", owners.replicated("a", 1, 1), owners.replicated("b", 1, 2)))
    cluster.create_all(owners.jobset_pods(pretrain))
    cluster.wait_until(lambda: len(cluster.placements()) == 3)

    llm = cluster.create(owners.leader_worker_set("llm", 1, 3))
    cluster.create(example("scheduler-plugins.yaml")[0])
    scheduler = keys.SCHEDULER_NAME if deployed else ALIAS
    ray = [pod(f"mpi-{n}", labels={keys.COSCHEDULING_POD_GROUP: "mpi"}, schedulerName=scheduler) for n in range(3)]
    cluster.create_all(owners.jobset_pods(pretrain, attempt=1) + owners.leader_worker_pods(llm, 0) + ray)
    refused(cluster, 9)
    assert len(cluster.placements()) == 3
    cluster.add_node("b", cpu=7)
    cluster.wait_until(lambda: len(cluster.placements()) == 12)


@pytest.mark.anywhere
def test_of_two_converted_replicas_with_room_for_one_exactly_one_is_bound(cluster):
    cluster.add_nodes(2, cpu=2)
    spec = {"podGroups": [{"name": "trial", "policy": {"gang": {"minCount": 3}}}]}
    documents = [workload("w") | {"apiVersion": "scheduling.k8s.io/v1alpha1", "spec": spec}]
    for index in range(3):
        for key in "ab":
            reference = {"name": "w", "podGroup": "trial", "podGroupReplicaKey": key}
            documents.append(pod(f"{key}{index}", workloadRef=reference, schedulerName="default-scheduler"))
    cluster.kubectl("apply", "-f", "-", stdin=converted(yaml.safe_dump_all(documents)))
    refused(cluster, 3)
    assert sorted(cluster.placements()) in (["a0", "a1", "a2"], ["b0", "b1", "b2"])


@pytest.mark.anywhere
def test_a_converted_tree_of_groups_gets_no_derived_twin(cluster):
    cluster.add_node("a", cpu=1)
    header = {"apiVersion": "scheduling.k8s.io/v1alpha3"}
    documents = [workload("w", part("root", 2, part("a", 1), part("b", 1))) | header]
    for name, kind, minimum in [("root", "CompositePodGroup", {"minGroupCount": 2})] + [
        (leaf, "PodGroup", {"minCount": 1}) for leaf in "ab"
    ]:
        spec = {"workloadRef": {"workloadName": "w", "templateName": name}, "schedulingPolicy": {"gang": minimum}}
        if kind == "PodGroup":
            spec["parentCompositePodGroupName"] = "root"
            documents.append(pod(name, schedulingGroup={"podGroupName": name}))
        documents.append(header | {"kind": kind, "metadata": {"name": name}, "spec": spec})
    cluster.kubectl("apply", "-f", "-", stdin=converted(yaml.safe_dump_all(documents)))
    refused(cluster, 2)
    cluster.add_node("b", cpu=1)
    cluster.wait_until(lambda: len(cluster.placements()) == 2)
    assert [each["metadata"]["name"] for each in cluster.list(POD_GROUPS)] == ["a", "b"]
