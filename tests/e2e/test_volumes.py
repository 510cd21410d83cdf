"""With the real PersistentVolume and ephemeral volume controllers. The tests play the provisioner."""

import pytest

from py_scheduler.model import keys
from py_scheduler.model.storage import CLAIM, SELECTED_NODE
from tests.support import scenario, storage
from tests.support.cluster import pod
from tests.support.storage import DRIVER, mounts

IMPATIENT = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - pluginConfig: [{name: VolumeBinding, args: {bindTimeoutSeconds: 1}}]
"""


class Site:
    """Cluster-wide objects outlive a test for a while, so their names carry its namespace."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.name = cluster.namespace
        self.nodes = cluster.add_nodes(3)

    def claims(self, *names):
        self.cluster.create_all(storage.claim(name, self.name, namespace=self.name) for name in names)

    def gang(self, *volumes):
        group = scenario.group("job", len(volumes))
        group["metadata"]["namespace"] = self.name
        members = [pod(f"m{n}", labels={keys.POD_GROUP: "job"}, volumes=own) for n, own in enumerate(volumes)]
        self.cluster.create_all([group, *members])

    def selected(self, claim):
        def annotation():
            found = self.cluster.find(CLAIM, claim)
            return found and found["metadata"].get("annotations", {}).get(SELECTED_NODE)

        return self.cluster.wait_until(annotation, f"{claim} to get a node")

    def provision(self, claim, on=None):
        on = on or self.selected(claim)
        target = {"namespace": self.name, "name": claim, "uid": self.cluster.get(CLAIM, claim)["metadata"]["uid"]}
        self.cluster.create(storage.volume(f"{self.name}-{claim}", self.name, on=[on], claimRef=target))
        self.cluster.wait_until(lambda: self.cluster.get(CLAIM, claim)["status"]["phase"] == "Bound")
        return on

    def placed(self, count):
        return self.cluster.wait_until(lambda: len(found := self.cluster.placements()) == count and found)


@pytest.fixture
def site(cluster):
    return Site(cluster)


@pytest.mark.anywhere
def test_each_member_gets_a_volume_of_its_own_among_those_that_exist(cluster, site, operator):
    cluster.create(storage.storage_class(site.name))
    cluster.create_all(storage.volume(f"{site.name}-{node}", site.name, on=[node]) for node in site.nodes[1:])
    site.claims("c0", "c1")
    site.gang(mounts("c0"), mounts("c1"))
    operator()
    placed = site.placed(2)
    assert sorted(placed.values()) == site.nodes[1:]
    for index in range(2):
        assert cluster.get(CLAIM, f"c{index}")["spec"]["volumeName"] == f"{site.name}-{placed[f'm{index}']}"


@pytest.mark.anywhere
def test_no_member_is_bound_until_every_volume_is_provisioned(cluster, site, operator):
    cluster.create(storage.storage_class(site.name, DRIVER))
    site.claims("c0")
    template = {"spec": storage.claim("scratch", site.name)["spec"]}
    site.gang(mounts("c0"), [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}])
    operator()
    site.provision("c0")

    cluster.create(pod("lone"))
    assert list(site.placed(1)) == ["lone"]

    site.selected("m1-scratch")
    cluster.patch(CLAIM, "m1-scratch", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    cluster.wait_until(lambda: "could not be provisioned" in cluster.why("m1"))
    assert list(cluster.placements()) == ["lone"]

    asked = site.selected("m1-scratch")
    other = site.provision("m1-scratch", on=next(node for node in site.nodes if node != asked))
    placed = site.placed(3)
    assert (placed["m0"], placed["m1"]) == (site.selected("c0"), other)


def test_a_volume_that_never_comes_ends_the_attempt(cluster, site, operator, tmp_path):
    cluster.create(storage.storage_class(site.name, DRIVER))
    site.claims("c0")
    site.gang(mounts("c0"), [])
    (tmp_path / "config.yaml").write_text(IMPATIENT)
    operator("--config", tmp_path / "config.yaml")
    cluster.wait_until(
        lambda: "not bound within 1 s" in cluster.condition("Pod", "m0", "PodScheduled").get("message", "")
    )
    assert cluster.placements() == {}
    node = site.provision("c0")
    assert site.placed(2)["m0"] == node


def test_a_request_for_a_volume_is_taken_back_only_if_nobody_has_acted_on_it(cluster, site, operator, tmp_path):
    cluster.create(storage.storage_class(site.name, DRIVER))
    # The PersistentVolume controller answers a request by naming the provisioner, unless the claim does already.
    untouched = storage.claim("untouched", site.name, namespace=site.name)
    untouched["metadata"]["annotations"] = {
        f"volume.{v}kubernetes.io/storage-provisioner": DRIVER for v in ("", "beta.")
    }
    cluster.create(untouched)
    site.claims("answered")
    site.gang(mounts("untouched"), mounts("answered"))
    (tmp_path / "config.yaml").write_text(
        IMPATIENT.replace("1}", "3}") + "podInitialBackoffSeconds: 60\npodMaxBackoffSeconds: 60\n"
    )
    running = operator("--config", tmp_path / "config.yaml")
    running.wait_for("bind failed")
    asked = {
        each["metadata"]["name"] for each in cluster.list(CLAIM) if SELECTED_NODE in each["metadata"]["annotations"]
    }
    assert asked == {"answered"}


def test_a_bind_that_waits_for_a_volume_is_called_off_for_an_urgent_pod(cluster, operator):
    cluster.add_node("n", cpu=1)
    name = cluster.namespace
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": 100}
    cluster.create_all([high, storage.storage_class(name, DRIVER), storage.claim("data", name, namespace=name)])
    cluster.create(pod("slow", volumes=mounts("data")))
    running = operator()
    cluster.wait_until(lambda: SELECTED_NODE in cluster.get(CLAIM, "data")["metadata"].get("annotations", {}))
    cluster.create(pod("urgent", priorityClassName=name))
    assert cluster.wait_until(cluster.placements) == {"urgent": "n"}
    assert f"called off for pod/{name}/urgent" in running.logged("bind failed")[0]["message"]
