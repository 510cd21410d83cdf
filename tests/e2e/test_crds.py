"""What the schemas accept and refuse, on the real server."""

from pathlib import Path

import pytest

from py_scheduler.kube.api import ApiError
from py_scheduler.model import keys

BASIC = {"basic": {}}


@pytest.fixture(scope="module")
def cluster(new_cluster):
    with new_cluster() as cluster:
        yield cluster


def manifest(kind, **spec):
    return {"apiVersion": keys.API_VERSION, "kind": kind, "metadata": {"generateName": "a-"}, "spec": spec}


def pod_group(policy=None, **spec):
    return manifest("PodGroup", schedulingPolicy={"gang": {"minCount": 2}} if policy is None else policy, **spec)


def composite_group(policy=None, **spec):
    return manifest("CompositePodGroup", schedulingPolicy=policy or {"gang": {"minGroupCount": 2}}, **spec)


def leaf(name, need=1, **fields):
    return {"name": name, "schedulingPolicy": {"gang": {"minCount": need}}, **fields}


def lists(children):
    leaves = [child for child in children if "minCount" in child["schedulingPolicy"].get("gang", {})]
    both = {"podGroupTemplates": leaves, "compositePodGroupTemplates": [c for c in children if c not in leaves]}
    return {name: templates for name, templates in both.items() if templates}


def composite(name, *children, need=1):
    return {"name": name, "schedulingPolicy": {"gang": {"minGroupCount": need}}, **lists(children)}


def workload(*children):
    return manifest("Workload", **lists(children))


def deep(template):
    return workload(composite("a", composite("b", composite("c", template))))


def widest(name, level):
    if level == 4:
        return leaf(name)
    return composite(name, *(widest(f"{name}-{i}", level + 1) for i in range(8 if level > 1 else 2)))


def levels(*names):
    return [{"key": name} for name in names]


ACCEPTED = {
    "a basic group": pod_group(BASIC),
    "every field of a leaf": pod_group(
        parentCompositePodGroupName="a.b",
        workloadRef={"workloadName": "w", "templateName": "t"},
        schedulingConstraints={"topology": levels(keys.ZONE), "preferredTopology": levels(keys.HOSTNAME, "Rack_1")},
        disruptionMode={"all": {}},
        priorityClassName="high",
        priority=10**9,
        preemptionPolicy="Never",
        resourceClaims=[{"name": "a", "resourceClaimName": "b"}],
    ),
    "a composite": composite_group(parentCompositePodGroupName="top", disruptionMode={"single": {}}),
    "a flat Workload": workload(leaf("a"), leaf("b")),
    "four levels": deep(leaf("d")),
    "leaves beside composites": workload(composite("a", leaf("b"), composite("c", leaf("d")))),
    "over a thousand templates": workload(*(widest(f"r{i}", 1) for i in range(8))),
}

REFUSED = {
    "no policy": (manifest("PodGroup"), "schedulingPolicy: Required"),
    "an empty policy": (pod_group({}), "exactly one of basic and gang"),
    "two policies": (pod_group({"gang": {"minCount": 1}, **BASIC}), "exactly one of basic and gang"),
    "a minimum of 0": (pod_group({"gang": {"minCount": 0}}), "greater than or equal to 1"),
    "a leaf's minimum on a composite": (composite_group({"gang": {"minCount": 1}}), "minGroupCount: Required"),
    "two required levels": (pod_group(schedulingConstraints={"topology": levels("a", "b")}), "at most 1"),
    "five preferred levels": (pod_group(schedulingConstraints={"preferredTopology": levels(*"abcde")}), "at most 4"),
    "a key that is no label": (pod_group(schedulingConstraints={"topology": levels("a b")}), "should match"),
    "two disruption modes": (pod_group(disruptionMode={"single": {}, "all": {}}), "exactly one of single and all"),
    "a system priority": (pod_group(priority=10**9 + 1), "less than or equal"),
    "an unknown preemption policy": (pod_group(preemptionPolicy="Always"), "Unsupported value"),
    "a claim with no source": (pod_group(resourceClaims=[{"name": "a"}]), "exactly one of resourceClaimName"),
    "its own parent": (composite_group(parentCompositePodGroupName="a") | {"metadata": {"name": "a"}}, "own parent"),
    "no templates": (workload(), "exactly one of podGroupTemplates"),
    "both lists at the top": (workload(leaf("a"), composite("b", leaf("c"))), "exactly one of podGroupTemplates"),
    "nine templates": (workload(*map(leaf, "abcdefghi")), "at most 8"),
    "a childless composite": (workload(composite("a")), "at least one child"),
    "five levels": (deep(composite("d", leaf("e"))), "at least one child"),
    "siblings of one name": (workload(leaf("a"), leaf("a")), "Duplicate value"),
    "cousins of one name": (workload(composite("a", leaf("x")), composite("b", leaf("x"))), "must be unique"),
    "a leaf named like its root": (deep(leaf("a")), "must be unique"),
}

CHANGES = {
    "minCount": (pod_group(), pod_group({"gang": {"minCount": 5}}), None),
    "minGroupCount": (composite_group(), composite_group({"gang": {"minGroupCount": 5}}), None),
    "a deep template's minimum": (deep(leaf("d")), deep(leaf("d", 5)), None),
    "the policy": (pod_group(), pod_group(BASIC), "immutable"),
    "a new parent": (pod_group(), pod_group(parentCompositePodGroupName="a"), "immutable"),
    "a dropped priority": (composite_group(priority=1), composite_group(), "immutable"),
    "the topology": (
        pod_group(schedulingConstraints={"topology": levels("a")}),
        pod_group(schedulingConstraints={"topology": levels("b")}),
        "immutable",
    ),
    "the disruption mode": (
        pod_group(disruptionMode={"all": {}}),
        pod_group(disruptionMode={"single": {}}),
        "immutable",
    ),
    "a deep template's priority": (deep(leaf("d", priority=1)), deep(leaf("d", priority=2)), "immutable"),
    "a deep template's name": (deep(leaf("d")), deep(leaf("e")), "cannot be added, removed or renamed"),
    "a new template": (workload(leaf("a")), workload(leaf("a"), leaf("b")), "cannot be added, removed or renamed"),
}


@pytest.mark.anywhere
@pytest.mark.parametrize("case", ACCEPTED)
def test_accepted_with_no_field_lost(cluster, case):
    assert cluster.create(ACCEPTED[case])["spec"] == ACCEPTED[case]["spec"]


@pytest.mark.anywhere
@pytest.mark.parametrize("case", REFUSED)
def test_refused(cluster, case):
    refused, message = REFUSED[case]
    with pytest.raises(ApiError, match=message):
        cluster.create(refused)


@pytest.mark.parametrize("case", CHANGES)
def test_only_minimums_may_change(cluster, case):
    before, after, message = CHANGES[case]
    created = cluster.create(before)
    path = cluster.resource(created["kind"]).path(cluster.namespace, created["metadata"]["name"])
    change = cluster.api.replace(path, created | {"spec": after["spec"]})
    if message is None:
        assert cluster.run(change)["spec"] == after["spec"]
    else:
        with pytest.raises(ApiError, match=message):
            cluster.run(change)


def test_status_is_kept_whole_and_shows_in_the_columns(cluster):
    when = "2030-01-01T00:00:00Z"
    status = {
        "phase": "Pending",
        "observedGeneration": 1,
        "conditions": [
            {"type": "Scheduled", "status": "False", "reason": "A", "message": "why", "lastTransitionTime": when}
        ],
        "policy": "gang",
        "bound": 3,
        "needed": 4,
        "total": 5,
        "progress": "3/4",
        "pending": 2,
        "succeeded": 0,
        "run": "uid/0",
        "queuePosition": 7,
        "estimatedStart": {"time": when, "basis": "Guess"},
        "domain": {keys.ZONE: "a"},
        "reservation": {"nodes": ["n"], "since": when},
    }
    name = cluster.create(pod_group(parentCompositePodGroupName="top"))["metadata"]["name"]
    assert cluster.patch("PodGroup", name, {"status": status}, subresource="status")["status"] == status
    header, row = (line.split() for line in cluster.kubectl("get", "pypg", name, "-owide").stdout.splitlines())
    shown = dict(zip(header, row, strict=True))
    assert [shown[column] for column in ("POLICY", "PARENT", "BOUND", "PHASE", "MESSAGE")] == [
        "gang",
        "top",
        "3/4",
        "Pending",
        "why",
    ]
    assert [shown[column] for column in ("WAITING", "POSITION", "EST-START", "BASIS")] == ["2", "7", when, "Guess"]


@pytest.mark.anywhere
def test_plain_kubectl_applies_the_files(cluster):
    applied = cluster.kubectl("apply", "--dry-run=server", "-f", Path(__file__).parents[2] / "crds")
    assert len(applied.stdout.splitlines()) == 4
