"""What those who wait for a job can learn, with rights in one namespace or with the reader's role."""

import json
import signal
import subprocess
import sys

import pytest

from py_scheduler.model.kinds import KINDS
from py_scheduler.sandbox.client import Client
from tests.support import users
from tests.support.cluster import group, members, whole_node_job
from tests.support.operator import configuration
from tests.support.waiting import wait_until


def command(kubeconfig, *arguments, status=0):
    words = [sys.executable, "-m", "py_scheduler", *arguments, f"--kubeconfig={kubeconfig}"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return " ".join((done.stdout + done.stderr).split())


def test_an_editor_gets_the_reason_and_the_position_and_no_name_from_elsewhere(
    cluster, new_cluster, operator, tmp_path
):
    operator(configuration(tmp_path / "config", gang={"reserveAfterSeconds": 0.1}))
    cluster.add_nodes(2)
    with new_cluster() as other:
        other.create(whole_node_job("secret-old", 1, activeDeadlineSeconds=7200))
        other.wait_until(other.placements)
        other.create(whole_node_job("secret", 2))
        start = other.wait_until(
            lambda: [s for g in other.list("PodGroup") if (s := g.get("status", {}).get("estimatedStart"))]
        )
        assert start[0]["basis"] == "Bound"

        other.wait_until_pods_are_older()
        cluster.create(whole_node_job("mine", 1))
        cluster.wait_until(
            lambda: [g for g in cluster.list("PodGroup") if g.get("status", {}).get("queuePosition") == 2]
        )
        cluster.wait_until(lambda: cluster.events("GangWaiting") and cluster.events("FailedScheduling"))
        editor, own = users.editor(cluster), ("-n", cluster.namespace)
        explained, tree = command(editor, "explain", "job/mine", *own), command(editor, "tree", *own)
        assert "number 2 in the queue" in explained and "held for work in another namespace" in explained
        assert "gang 0/1 Pending 2" in tree and "may read only namespace" in tree
        table = cluster.kubectl("get", "pypg").stdout
        assert "POSITION" in table and table.split()[-2] == "2"
        stored = json.dumps([cluster.list(kind) for kind in ("Pod", "PodGroup", "Event")])
        assert not any(name in text for name in ("secret", other.namespace) for text in (explained, tree, stored))
        assert "py-scheduler-reader" in command(editor, "nodes", status=1)
        assert "name your own with -n" in command(editor, "tree", "-n", other.namespace, status=1)
        assert "held for podgroup/" + other.namespace in command(users.reader(cluster), "explain", "job/mine", *own)

        other.kubectl("delete", "job", "secret")
        cluster.wait_until(lambda: cluster.events("GangBound"))
    story = cluster.kubectl("describe", "job", "mine").stdout
    assert story.index("GangWaiting") < story.index("GangBound")
    cluster.wait_until(lambda: "queuePosition" not in cluster.list("PodGroup")[0]["status"])


def test_a_group_that_leaves_the_queue_without_starting_loses_its_position(cluster, operator):
    operator()
    cluster.create_all(
        [group("emptied", 1), group("child", 1, parent="late"), *members("emptied", 1), *members("child", 1)]
    )

    def with_position():
        groups = cluster.list("PodGroup") + cluster.list("CompositePodGroup")
        return {each["metadata"]["name"] for each in groups if "queuePosition" in each.get("status", {})}

    cluster.wait_until(lambda: with_position() == {"emptied", "child"})
    cluster.kubectl("delete", "pod", "emptied-0")
    cluster.create(group("late", 1, kind="CompositePodGroup"))
    cluster.wait_until(lambda: with_position() == {"late"})


def test_a_user_who_may_not_list_our_kinds_is_told_so(cluster):
    said = command(users.pod_viewer(cluster), "queues", "-n", cluster.namespace)
    assert "you may not list" in said and "podgroups" in said and "user-roles.yaml" in said


def test_the_readers_role_covers_every_kind_and_writes_nothing(cluster, operator_kubeconfig):
    rules = cluster.get("ClusterRole", "py-scheduler-reader")["rules"]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"list", "watch"}
    for kind in KINDS.values():
        assert any(kind.group in rule["apiGroups"] and kind.plural in rule["resources"] for rule in rules), kind.name


@pytest.mark.timeout(180)
def test_a_busy_sandbox_has_running_and_waiting_work_of_several_teams():
    with subprocess.Popen(
        [sys.executable, "-m", "py_scheduler", "sandbox", "--busy"], stdout=subprocess.PIPE, text=True
    ) as busy:
        try:
            line = next(line for line in busy.stdout if "KUBECONFIG=" in line)
            client = Client(line.strip().partition("=")[2])

            def teams(phase):
                groups = client.list("PodGroup", namespace="")
                return {
                    each["metadata"]["namespace"] for each in groups if each.get("status", {}).get("phase") == phase
                }

            wait_until(lambda: len(teams("Scheduled")) == len(teams("Pending")) == 3, "work of three teams")
            client.close()
        finally:
            busy.send_signal(signal.SIGINT)
    assert busy.returncode == 0
