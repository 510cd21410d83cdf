import pytest

from py_scheduler.model import quantity
from tests.support.scenario import GPU, node, pod, record, schedule

MI = 2**20


def box(name="main", *, sidecar=False, **requests):
    return {"name": name, "resources": {"requests": requests}, "restartPolicy": "Always" if sidecar else ""}


def resizing(has, allocated, reason):
    container = {"name": "main", "resources": {"requests": {"cpu": has}}, "allocatedResources": {"cpu": allocated}}
    pending = {"type": "PodResizePending", "status": "True", "reason": reason}
    return {"containerStatuses": [container], "conditions": [pending]}


REQUESTS = {
    "containers add up": ({"containers": [box(cpu="1"), box("b", cpu="250m")]}, {"cpu": 1250}),
    "the peak of init containers counts for each resource": (
        {"containers": [box(cpu="1", memory="2Mi")], "initContainers": [box("i", cpu="3"), box("j", memory="1Mi")]},
        {"cpu": 3000, "memory": 2 * MI},
    ),
    "a sidecar runs beside the containers": ({"initContainers": [box("s", sidecar=True, cpu="2")]}, {"cpu": 3000}),
    "and beside later init containers": (
        {"initContainers": [box("s", sidecar=True, cpu="2"), box("i", cpu="4")]},
        {"cpu": 6000},
    ),
    "but not earlier ones": ({"initContainers": [box("i", cpu="4"), box("s", sidecar=True, cpu="2")]}, {"cpu": 4000}),
    "overhead comes on top": ({"initContainers": [box("i", cpu="4")], "overhead": {"cpu": "100m"}}, {"cpu": 4100}),
    "only the total is rounded": ({"containers": [box(cpu="500u"), box("b", cpu="500u")]}, {"cpu": 1}),
    "zero is no request": ({"containers": [box(cpu="0")]}, {}),
    "hugepages": ({"cpu": 0, "resources": {"hugepages-2Mi": "4Mi"}}, {"hugepages-2Mi": 4 * MI}),
    "a resize up holds what it wants": ({"cpu": 3, "status": resizing("1", "1", "Deferred")}, {"cpu": 3000}),
    "a resize down holds what it has": ({"cpu": 1, "status": resizing("2", "1", "Deferred")}, {"cpu": 2000}),
    "or what it was allocated": ({"cpu": 1, "status": resizing("2", "4", "Deferred")}, {"cpu": 4000}),
    "an infeasible resize holds nothing more": ({"cpu": 99, "status": resizing("1", "1", "Infeasible")}, {"cpu": 1000}),
}


@pytest.mark.parametrize(("fields", "expected"), REQUESTS.values(), ids=REQUESTS)
def test_requests(fields, expected):
    assert record(pod("p", **fields)).shape.requests == {"pods": 1, **expected}


def shape_with_pod_level(requests, **fields):
    manifest = pod("p", **fields)
    manifest["spec"]["resources"] = {"requests": requests}
    return record(manifest).shape


def test_pod_level_requests_replace_the_containers_total_for_their_resources():
    shape = shape_with_pod_level({"cpu": "4"}, memory="1Mi", gpu=1, overhead={"cpu": "1"})
    assert shape.requests == {"pods": 1, "cpu": 5000, "memory": MI, GPU: 1}


def test_scores_assume_a_request_for_each_container_without_one():
    shape = record(pod("p", containers=[box(cpu="0", memory="1Mi"), box("b")])).shape
    assert shape.scoring_requests == {"pods": 1, "cpu": 100, "memory": 201 * MI}


@pytest.mark.parametrize(("first", "memory"), [(box(memory="1Mi"), MI), (box(), 400 * MI)])
def test_beside_pod_level_requests_scores_assume_only_what_no_container_names(first, memory):
    shape = shape_with_pod_level({"cpu": "4"}, containers=[first, box("b")])
    assert shape.scoring_requests == {"pods": 1, "cpu": 4000, "memory": memory}


@pytest.mark.parametrize(
    ("resource", "spelled", "expected"),
    [
        *[("cpu", spelled, 500) for spelled in ("500m", "0.5", ".5", "+0.5", "5e-1", "500000u", 0.5)],
        ("cpu", "1n", 1),
        ("cpu", "2.", 2000),
        *[("memory", spelled, 10**9) for spelled in ("1G", "1000M", "1e9", "1E9", "1000000k", 10**9)],
        ("memory", "1.5Gi", 1536 * MI),
        ("memory", "1E", 10**18),
        ("memory", "1500m", 2),
        ("memory", "1e999", quantity.LARGEST),
    ],
)
def test_spellings(resource, spelled, expected):
    assert quantity.amount(resource, spelled) == expected


@pytest.mark.parametrize("spelled", ["", "1K", "1gi", "1GB", "1 Gi", "Gi", "1e", "-1", "0x10", "NaN"])
def test_bad_spellings(spelled):
    with pytest.raises(ValueError, match=r"not a quantity|negative"):
        quantity.amount("memory", spelled)


def test_a_node_whose_gpus_vanished_takes_only_pods_that_need_none():
    result = schedule(node("n"), pod("old", gpu=2, on="n"), pod("gpu", gpu=1), pod("plain"))
    assert result.placed == {"old": "n", "plain": "n"}
    assert f"Insufficient {GPU}" in result.reasons["gpu"]
