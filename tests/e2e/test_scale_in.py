"""Compact scale-in, with the real Deployment controller."""

from py_scheduler.model import keys
from py_scheduler.sandbox.devices import GPU_DRIVER, classes
from tests.support.cluster import owner, pod
from tests.support.devices import like
from tests.support.operator import configuration

NPU = "huawei.com/ascend-1980"
ON = {"enable_scale_in_score": True}


def npu_pod(name, npus=1, **fields):
    """Of another scheduler, so that the test says where it runs."""
    manifest = pod(name, schedulerName="default-scheduler", **fields)
    manifest["spec"]["containers"][0]["resources"]["limits"] = {NPU: str(npus)}
    return manifest


def add_nodes(cluster, **npus):
    for name, count in npus.items():
        cluster.add_node(name, gpus=0, resources={NPU: str(count)}, labels={"pool": name})


def deploy(cluster, nodes):
    cluster.create(owner("Deployment", "infer", npu_pod(""), replicas=len(nodes)))
    cluster.wait_until(lambda: len(cluster.list("Pod", labels="app=infer")) == len(nodes))
    for each, node in zip(cluster.list("Pod", labels="app=infer"), nodes, strict=True):
        cluster.bind(each["metadata"]["name"], node)
    cluster.wait_until(lambda: cluster.get("Deployment", "infer")["status"].get("readyReplicas") == len(nodes))


def annotation(cluster, key):
    return {each["metadata"]["name"]: each["metadata"].get("annotations", {}).get(key) for each in cluster.list("Pod")}


def order(cluster, key=keys.DELETION_COST):
    """The pods with our score, the first to go first."""
    ours = annotation(cluster, keys.SCALE_IN_SCORE)
    scored = {name: int(score) for name, score in annotation(cluster, key).items() if score and score == ours[name]}
    return sorted(scored, key=scored.get)


def nodes_in_order(cluster):
    placements = cluster.placements()
    return [placements.get(name) for name in order(cluster)]


def test_binpack_frees_the_emptier_node_leaves_a_users_cost_and_cleans_up_when_off(cluster, operator, proxy, tmp_path):
    add_nodes(cluster, full=8, roomy=8)
    cluster.create_all([npu_pod("other-0", 6, nodeName="full"), npu_pod("other-1", 2, nodeName="roomy")])
    running = operator(configuration(tmp_path / "config", scale_in=ON), through=proxy)
    # The ReplicaSet would by itself remove the newest pods first.
    deploy(cluster, ["roomy", "roomy", "full", "full"])
    cluster.wait_until(lambda: nodes_in_order(cluster) == ["roomy", "roomy", "full", "full"])

    cluster.kubectl("scale", "deployment/infer", "--replicas=2")
    cluster.wait_until(lambda: list(cluster.placements("app=infer").values()) == ["full", "full"])

    first, second = order(cluster)
    cluster.kubectl("annotate", "pod", first, "--overwrite", f"{keys.DELETION_COST}=7")
    cluster.wait_until(lambda: annotation(cluster, keys.SCALE_IN_SCORE)[first] is None)
    running.kill()
    written = len(proxy.writes)
    again = operator(configuration(tmp_path / "config", scale_in=ON), through=proxy)
    cluster.kubectl("annotate", "pod", second, f"{keys.SCALE_IN}=false")
    cluster.wait_until(lambda: order(cluster) == [])
    cluster.kubectl("annotate", "pod", second, f"{keys.SCALE_IN}-")
    cluster.wait_until(lambda: order(cluster) == [second])
    assert [request.path.rpartition("/")[2] for request in proxy.writes[written:]] == [second, second]
    again.kill()

    operator()
    cluster.wait_until(lambda: not any(annotation(cluster, keys.SCALE_IN_SCORE).values()))
    assert {name: cost for name, cost in annotation(cluster, keys.DELETION_COST).items() if cost} == {first: "7"}


def test_pods_are_scored_by_their_devices_also_if_the_class_comes_last(cluster, operator, tmp_path):
    def claiming(name, template, **fields):
        return pod(name, schedulerName="default-scheduler", **like(template), **fields)

    cluster.add_nodes_with_devices(2, gpus=4)
    cluster.kubectl("delete", "deviceclass", GPU_DRIVER)
    cluster.create(claiming("other", "two", nodeName="node-0"))
    cluster.create(owner("Deployment", "infer", claiming("", "one"), replicas=2))
    pods = cluster.wait_until(lambda: len(found := cluster.list("Pod", labels="app=infer")) == 2 and found)
    for each, node in zip(pods, ("node-0", "node-1"), strict=True):
        cluster.bind(each["metadata"]["name"], node)
    cluster.wait_until(lambda: cluster.get("Deployment", "infer")["status"].get("readyReplicas") == 2)
    running = operator(configuration(tmp_path / "config", scale_in=ON))
    cluster.wait_until(lambda: running.logged("ready"))
    cluster.create(classes()[0])
    cluster.wait_until(lambda: nodes_in_order(cluster) == ["node-1", "node-0"])


def test_wl_takes_nodes_in_no_tier_and_then_the_last_tier(cluster, operator, tmp_path):
    add_nodes(cluster, reserved=8, ondemand=2, stray=1)
    deploy(cluster, ["reserved", "ondemand", "stray"])
    tiers = {"scale_in_priority": "wl", "node_tiers": ["pool=reserved", "pool=ondemand"]}
    operator(configuration(tmp_path / "config", scale_in=ON | tiers))
    cluster.wait_until(lambda: nodes_in_order(cluster) == ["stray", "ondemand", "reserved"])


def test_die_scores_a_third_party_owners_pods_once_its_crd_is_there(cluster, operator, tmp_path):
    add_nodes(cluster, full=3, roomy=8)
    settings = {"scale_in_priority": "die", "workload_balancer_third_party_types": "apps.example.com/v1/clonesets"}
    settings["workload_balancer_score_annotation_key"] = key = "example.com/cost"
    running = operator(configuration(tmp_path / "config", scale_in=ON | settings))
    cluster.wait_until(lambda: running.logged(level="warning", type="apps.example.com/v1/clonesets"))
    assert any("ReplicaSet" in line["event"] for line in running.logged(level="warning"))

    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": "apps.example.com", "names": {"kind": "CloneSet", "plural": "clonesets"}, "scope": "Namespaced"}
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    cluster.create(crd | {"metadata": {"name": "clonesets.apps.example.com"}, "spec": spec | {"versions": [version]}})
    cluster.kubectl("wait", "--for=condition=Established", "crd/clonesets.apps.example.com")
    header = {"apiVersion": "apps.example.com/v1", "kind": "CloneSet"}
    uid = cluster.create(header | {"metadata": {"name": "infer"}})["metadata"]["uid"]
    for manifest in (npu_pod("whole", 2, nodeName="roomy"), npu_pod("split", 3, nodeName="full")):
        manifest["metadata"]["ownerReferences"] = [header | {"name": "infer", "uid": uid, "controller": True}]
        cluster.create(manifest)
    cluster.wait_until(lambda: order(cluster, key) == ["split", "whole"])
    assert not any(annotation(cluster, keys.DELETION_COST).values())
