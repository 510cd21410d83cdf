import random
from collections import Counter
from itertools import permutations, product

import pytest

from py_scheduler.engine.decisions import Reason
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.keys import HOSTNAME, ZONE
from py_scheduler.model.meta import Ref
from py_scheduler.model.storage import CLAIM
from py_scheduler.plugins.storage.grants import GrantedVolumes
from tests.support.scenario import Scenario, affinity, composite, leaf, node, nodes, pod, record, schedule
from tests.support.storage import DRIVER, bound, capacity, claim, csi_driver, csi_node, mounts, storage_class, volume

CLUSTER = [
    [node("a1", zone="a"), node("a2", zone="a"), node("b1", zone="b")],
    [storage_class("local"), storage_class("new", DRIVER), storage_class("eager", DRIVER, waits=False)],
]
ALL = "a1 a2 b1"
SOLO, MANY = ["ReadWriteOncePod"], ["ReadWriteMany"]
SCRATCH = [{"name": "scratch", "ephemeral": {}}]


def feasible(scenario, volumes):
    view = Nodes(scenario.world.cluster)
    mask = scenario.scheduler.rules["py-scheduler"].feasible(record(pod("p", volumes=volumes)), view)
    return " ".join(view.where(mask).names)


def user(volumes, on="a1"):
    return pod("user", on=on, volumes=volumes)


def disk(read_only):
    return [{"name": "disk", "gcePersistentDisk": {"pdName": "d", "readOnly": read_only}}]


def with_metadata(manifest, **fields):
    return manifest | {"metadata": manifest["metadata"] | fields}


def scratch_of(name, of="new"):
    owner = {"uid": f"Pod/default/{name}", "controller": True}
    return with_metadata(claim(f"{name}-scratch", of), ownerReferences=[owner])


def chosen(scenario, name):
    return scenario.world.cluster.index(GrantedVolumes).of(Ref(CLAIM, "default", name))


C, CD = mounts("c"), mounts("c", "d")
CASES = {
    "a bound volume's affinity": (bound("c", zones=["a"]), C, "a1 a2"),
    "its zone label": (bound("c", labels={ZONE: "b__c"}), C, "b1"),
    "its old zone label": (bound("c", labels={"failure-domain.beta.kubernetes.io/zone": "b"}), C, "b1"),
    "a missing claim": ([], C, ""),
    "a missing volume": (bound("c")[0], C, ""),
    "a deleted claim": (with_metadata(claim("c", "new"), deletionTimestamp="2020-01-01T00:00:00Z"), C, ""),
    "an unbound immediate claim": (claim("c", "eager"), C, ""),
    "a free volume": ([claim("c", size=2), volume("v", on=["a1"]), volume("w", size=2, on=["b1"])], C, "b1"),
    "access modes": ([claim("c", modes=MANY), volume("v")], C, ""),
    "two claims need two volumes": ([claim("c"), claim("d"), volume("v"), volume("w", on=["a2"])], CD, "a2"),
    "also from one pool": ([claim("c"), claim("d"), volume("v", zones="a"), volume("w", zones="a")], CD, "a1 a2"),
    "a promised volume is the only choice": (
        [claim("c", "new"), volume("v", "new", on=["b1"], claimRef={"namespace": "default", "name": "c"})],
        C,
        "b1",
    ),
    "another claim's volume": ([claim("c"), volume("v", claimRef={"namespace": "default", "name": "d"})], C, ""),
    "allowedTopologies": ([storage_class("new", DRIVER, zones=["b"]), claim("c", "new")], C, "b1"),
    "a selected node": (claim("c", "new", selected="a2"), C, "a2"),
    "storage capacity": (
        [
            csi_driver(),
            claim("c", "new", size=5),
            capacity("a", "new", 4, {ZONE: "a"}),
            capacity("b", "new", 5, {ZONE: "b"}),
        ],
        C,
        "b1",
    ),
    "an ephemeral claim": (scratch_of("p"), SCRATCH, ALL),
    "a namesake that isn't the pod's": (claim("p-scratch", "new"), SCRATCH, ""),
    "ReadWriteOncePod": ([bound("c", modes=SOLO), user(C)], C, ""),
    "a disk that is written": (user(disk(False)), disk(True), "a2 b1"),
    "a disk that is only read": (user(disk(True)), disk(True), ALL),
    "the attach limit": ([bound("c"), bound("d"), csi_node("a1", {DRIVER: 1}), user(mounts("d"))], C, "a2 b1"),
    "a shared volume counts once": ([bound("c"), csi_node("a1", {DRIVER: 1}), user(C)], C, ALL),
    "an in-tree disk counts for its driver": (csi_node("a1", {"pd.csi.storage.gke.io": 0}), disk(True), "a2 b1"),
}


@pytest.mark.parametrize(("objects", "volumes", "expected"), CASES.values(), ids=CASES)
def test_feasible_nodes(objects, volumes, expected):
    assert feasible(Scenario().put(CLUSTER, objects), volumes) == expected


def members(*claims):
    return leaf(len(claims), [{"volumes": mounts(name)} for name in claims])


def test_members_never_get_one_volume():
    objects = [CLUSTER, [claim(name) for name in "cde"], volume("v", on=["a1"]), volume("w", zones=["b"])]
    assert schedule(objects, members(*"cde")).placed == {}
    result = schedule(objects, members(*"cd"))
    assert {(grant.node, grant.volume) for grant in (chosen(result, name) for name in "cd")} == {
        ("a1", "v"),
        ("b1", "w"),
    }


def test_members_that_share_an_unbound_claim_agree_on_its_node():
    assert len(set(schedule(CLUSTER, claim("c", "new"), members(*"ccc")).placed.values())) == 1
    assert schedule(CLUSTER, claim("c", "new"), members(*"ccccc")).placed == {}


def test_a_gang_larger_than_a_node_can_share_a_new_volume_that_many_nodes_mount():
    result = schedule(
        CLUSTER, storage_class("new", DRIVER, zones=["a"]), claim("c", "new", modes=MANY), members(*"c" * 8)
    )
    assert Counter(result.placed.values()) == {"a1": 4, "a2": 4}


def test_read_write_once_pod_holds_inside_a_gang():
    assert schedule(CLUSTER, bound("c", modes=SOLO), members(*"cc")).placed == {}


def test_attach_limits_hold_inside_a_gang():
    objects = [CLUSTER, [csi_node(name, {DRIVER: 1}) for name in ALL.split()], [bound(name) for name in "cdef"]]
    assert sorted(schedule(objects, members(*"cde")).placed.values()) == ALL.split()
    assert schedule(objects, members(*"cdef")).placed == {}


def test_members_of_one_shape_each_follow_their_own_ephemeral_claim():
    claims = [scratch_of("job-0", "in-b"), scratch_of("job-1", "in-a")]
    classes = [storage_class(f"in-{zone}", DRIVER, zones=[zone]) for zone in "ab"]
    assert schedule(CLUSTER, classes, claims, leaf(2, volumes=SCRATCH)).placed == {"job-0": "b1", "job-1": "a1"}


def test_a_waiting_pod_wakes_when_its_volume_comes():
    result = schedule(CLUSTER, pod("p", volumes=C))
    assert 'persistentvolumeclaim "c" not found' in result.reasons["p"]
    assert result.put(bound("c", on=["a2"])).run().placed == {"p": "a2"}


def test_a_volume_stays_taken_while_only_its_claim_is_seen_bound():
    result = schedule(CLUSTER, claim("c"), claim("d"), volume("v"), pod("first", volumes=C))
    assert feasible(result.put(claim("c", volumeName="v")), mounts("d")) == ""


def test_attachments_are_recounted_when_a_claim_is_bound():
    scenario = Scenario().put(CLUSTER, csi_node("a1", {DRIVER: 1}), claim("d"), user(mounts("d")), bound("c"))
    assert feasible(scenario, C) == ALL
    assert feasible(scenario.put(bound("d")), C) == "a2 b1"


def test_a_volume_counts_until_it_is_detached_and_only_once():
    spec = {"attacher": DRIVER, "nodeName": "a1", "source": {"persistentVolumeName": "d"}}
    attached = {"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "d", "uid": "u"}}
    scenario = Scenario().put(CLUSTER, csi_node("a1", {DRIVER: 1}), bound("c"), bound("d"), attached | {"spec": spec})
    assert feasible(scenario, C) == "a2 b1"
    scenario.world.delete("VolumeAttachment", "u")
    assert feasible(scenario, C) == ALL
    scenario.put(csi_node("a1", {DRIVER: 2}), attached | {"spec": spec}, user(mounts("d")))
    assert feasible(scenario, C) == ALL


def test_another_schedulers_nomination_pins_no_claim():
    nominee = pod("nominee", volumes=C, schedulerName="other", priority=1, status={"nominatedNodeName": "a1"})
    assert schedule(CLUSTER, claim("c", "new"), nominee, pod("p", volumes=C, nodeSelector={ZONE: "b"})).placed == {
        "p": "b1"
    }


def test_every_plan_can_be_given_its_volumes_when_it_is_placed_again():
    planned = 0
    for seed in range(100):
        dice = random.Random(seed)
        names = ALL.split()
        volumes = [
            volume(f"v{index}", size=dice.randint(1, 3), on=dice.sample(names, dice.randint(1, 2)))
            for index in range(6)
        ]
        claims = [claim(name, size=dice.randint(1, 2)) for name in "cdefg"]
        uses = [dice.sample("cdefg", dice.choice([1, 1, 2])) for _ in range(4)]
        job = leaf(dice.randint(2, 4), [{"volumes": mounts(*used), "cpu": dice.randint(1, 3)} for used in uses])
        result = schedule(CLUSTER, volumes, claims, job)
        planned += bool(result.placed)
        owners = {}
        for name, on in result.placed.items():
            for used in uses[int(name[-1])]:
                choice = chosen(result, used)
                assert choice and choice.node == on, seed
                assert owners.setdefault(choice.volume, used) == used, seed
    assert planned > 50


def claimants(start, stop, **fields):
    return leaf(stop - start, [{"volumes": mounts(f"c{index}")} for index in range(start, stop)], **fields)


@pytest.mark.parametrize(
    ("homes", "job"),
    [
        pytest.param(range(11), claimants(0, 12), id="one too few"),
        pytest.param([*range(7), *[7] * 9], claimants(0, 12), id="more on a node than it has room for"),
        pytest.param(range(0, 32, 2), claimants(0, 12, topology=ZONE), id="too few in each zone"),
        pytest.param(range(11), composite(2, a=claimants(0, 6), b=claimants(6, 12)), id="too few for both leaves"),
    ],
)
def test_a_shortage_of_free_volumes_is_proved(homes, job):
    cluster = [node(f"n{index}", zone=f"z{index // 16}") for index in range(32)]
    volumes = [volume(f"v{index}", on=[f"n{home}"]) for index, home in enumerate(homes)]
    result = schedule(cluster, storage_class("local"), volumes, [claim(f"c{index}") for index in range(12)], job)
    assert not result.placed
    assert [verdict.reason for verdict in result.scheduler.view().verdicts.values()] == [Reason.UNSCHEDULABLE]


SPREAD = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}


@pytest.mark.parametrize(
    ("most", "rule"),
    [
        pytest.param(3, {"affinity": affinity("podAntiAffinity", ZONE, app="db")}, id="anti-affinity"),
        pytest.param(12, {"port": 80}, id="host port"),
        pytest.param(
            14, {"topologySpreadConstraints": [SPREAD | {"labelSelector": {"matchLabels": {"app": "db"}}}]}, id="spread"
        ),
    ],
)
def test_members_with_a_claim_each_are_bounded_by_their_other_rules(most, rule):
    cluster = [nodes(1, "a", zone="a"), nodes(5, "b", zone="b"), nodes(6, "c", zone="c"), storage_class("new", DRIVER)]
    cluster += [claim(f"c{index}", "new") for index in range(most + 1)]
    assert len(schedule(cluster, claimants(0, most, labels={"app": "db"}, **rule)).placed) == most
    result = schedule(cluster, claimants(0, most + 1, labels={"app": "db"}, **rule))
    assert result.verdict("job").reason is Reason.UNSCHEDULABLE


def test_a_gang_that_some_choice_of_volumes_would_fit_is_never_called_unschedulable():
    names, seen = ["n0", "n1", "n2"], Counter()
    for seed in range(80):
        dice = random.Random(seed)
        supply = [(dice.randint(1, 3), dice.sample(names, dice.randint(1, 2))) for _ in range(4)]
        wants = [(dice.randint(1, 2), dice.choice([*names, None])) for _ in range(3)]
        fits = any(
            all(size <= has and on in reach and pin in (on, None) for (size, pin), (has, reach), on in trios)
            for given in permutations(supply, 3)
            for places in product(names, repeat=3)
            if len(set(places)) > 1
            for trios in [zip(wants, given, places, strict=True)]
        )
        members = [
            {"volumes": mounts(f"c{index}"), "nodeSelector": {HOSTNAME: pin} if pin else {}}
            for index, (_, pin) in enumerate(wants)
        ]
        scenario = Scenario().put(nodes(3, cpu=2), storage_class("local"), leaf(3, members))
        scenario.put([volume(f"v{index}", size=size, on=reach) for index, (size, reach) in enumerate(supply)])
        scenario.put([claim(f"c{index}", size=size) for index, (size, _) in enumerate(wants)]).run(0)
        outcome = "placed" if scenario.placed else scenario.verdict("job").reason
        assert outcome != (Reason.UNSCHEDULABLE if fits else "placed"), seed
        seen[fits, outcome] += 1
    assert seen[True, "placed"] > 20
    assert seen[False, Reason.UNSCHEDULABLE] > 20


def test_a_fit_that_needs_larger_volumes_than_the_search_tries_is_not_denied():
    shared = [volume(f"small{index}", on=["n0", "n1"]) for index in range(2)]
    own = [volume(f"large{index}", size=3, on=[f"n{index}"]) for index in range(2)]
    uses = {"n0": "ab", "n1": "cd"}
    members = [{"volumes": mounts(*used), "nodeSelector": {HOSTNAME: on}} for on, used in uses.items()]
    result = schedule(nodes(2), storage_class("local"), shared, own, map(claim, "abcd"), leaf(2, members))
    assert result.verdict("job").reason is Reason.SEARCH_GAVE_UP
