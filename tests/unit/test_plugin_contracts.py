"""The search knows no plugin, and trusts what each filter declares and promises. Random play checks those promises."""

import ast
import itertools
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from py_scheduler import engine
from py_scheduler.engine.nodes.arrays import PLENTY
from py_scheduler.engine.nodes.census import matches
from py_scheduler.engine.nodes.coupling import UNCOUPLED, Coupling
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.keys import HOSTNAME, RACK, ZONE
from py_scheduler.model.settings import DefaultSpread, FitArgs, Profile, Settings
from py_scheduler.plugins.extenders import Extenders
from py_scheduler.plugins.inter_pod_affinity import InterPodAffinity
from py_scheduler.plugins.pod_topology_spread import PodTopologySpread
from py_scheduler.plugins.registry import BUILT_IN
from tests.conformance.generate import REQUIRED, Dice
from tests.support import storage
from tests.support.scenario import Scenario, affinity, node, pod, record

SEEDS = range(200)


class Game:
    """A few look-alike nodes, and a few pods whose rules are all about each other."""

    def __init__(self, seed):
        self.dice = dice = Dice(seed)
        names = [f"n{index}" for index in range(dice.randint(3, 6))]
        scenario = Scenario().put(
            [node(name, zone=dice.one("a", "a", "b", "b", None), rack=dice.one("r", "r", name)) for name in names],
            [storage.csi_node(name, {storage.DRIVER: dice.one(1, 2)}) for name in names],
            [storage.storage_class("local"), storage.claim("x"), storage.claim("y", modes=["ReadWriteMany"])],
            [storage.volume(f"free-{name}", on=[name], modes=["ReadWriteOnce", "ReadWriteMany"]) for name in names[1:]],
            [storage.bound("a"), storage.bound("b"), storage.bound("solo", modes=["ReadWriteOncePod"])],
        )
        self._terms = [self._term() for _ in range(2)]
        scenario.put([self._pod(f"old-{index}", on=dice.choice(names)) for index in range(dice.randint(0, 2))])
        self.pods = [record(self._pod(f"p{index}")) for index in range(3)]
        self.rules = scenario.scheduler.rules["py-scheduler"]
        self.cluster = scenario.world.cluster
        self.nodes = Nodes(self.cluster)
        self._serial = itertools.count()

    def _term(self):
        dice = self.dice
        return {
            "topologyKey": dice.one(HOSTNAME, RACK, ZONE),
            "labelSelector": {"matchLabels": {"app": dice.one(*"uv")}},
        }

    def _pod(self, name, on=None):
        dice = self.dice
        spreads = [
            self._term()
            | {"maxSkew": dice.one(1, 2), "whenUnsatisfiable": "DoNotSchedule", "minDomains": dice.one(1, 3)}
            for _ in range(dice.one(1, 2))
        ]
        disk = [{"name": "disk", "gcePersistentDisk": {"pdName": "d", "readOnly": dice.chance(0.5)}}]
        fields = dice.maybe(
            port=(0.15, 80),
            topologySpreadConstraints=(0.4, spreads),
            nodeSelector=(0.1, {ZONE: "a"}),
            volumes=(0.35, dice.one(disk, *[storage.mounts(*dice.some(["a", "b", "x", "y", "solo"]))] * 3)),
        )
        rules = dice.maybe(
            podAffinity=(0.4, {REQUIRED: dice.some(self._terms)}),
            podAntiAffinity=(0.25, {REQUIRED: [self._term()]}),
        )
        return pod(name, cpu=dice.one(0, 1, 2), labels={"app": dice.one(*"uv")}, on=on, affinity=rules, **fields)

    def filters(self, sample):
        return self.rules.applicable(sample.shape).dynamic

    def place(self, sample, name):
        self.rules.place(replace(sample, uid=f"copy-{next(self._serial)}"), name, self.cluster)

    def moves(self, count=12):
        """Places copies of the pods on random feasible nodes, and yields each move once it is made."""
        for _ in range(count):
            sample = self.dice.choice(self.pods)
            if names := self.nodes.where(self.rules.feasible(sample, self.nodes)).names:
                self.place(sample, name := self.dice.choice(names))
                yield sample, name

    def refused(self, plugin, sample, *, for_good=False):
        mask = ~self.nodes.everywhere()
        for refusal in plugin.filter(sample, self.nodes):
            if not (for_good and refusal.cure & Cure.PLACEMENT):
                mask |= refusal.nodes
        return mask


@pytest.fixture
def games():
    return ((seed, Game(seed)) for seed in SEEDS)


def test_room_and_most_are_upper_bounds(games):
    for seed, game in games:
        sample, nodes = game.pods[0], game.nodes
        room = game.rules.feasible(sample, nodes, Cure.PLACEMENT) * PLENTY
        for plugin in game.filters(sample):
            room = plugin.room(sample, nodes, room)
        with game.cluster.trial():
            moves = list(game.moves(24))
        copies = [name for moved, name in moves if moved is sample]
        others = [moved for moved, _ in moves if moved is not sample]
        assert (np.array([copies.count(name) for name in nodes.names]) <= room).all(), seed
        for plugin in game.filters(sample):
            most = plugin.most(sample, nodes, room, others)
            assert most is None or len(copies) <= most, (seed, plugin)


def test_a_placement_lifts_only_the_refusals_that_say_so(games):
    lifted = 0
    for seed, game in games:
        pairs = [(plugin, sample) for sample in game.pods for plugin in game.filters(sample)]
        before = [(game.refused(*pair), game.refused(*pair, for_good=True)) for pair in pairs]
        for moved, _ in game.moves(5):
            after = [(game.refused(*pair), game.refused(*pair, for_good=True)) for pair in pairs]
            for (plugin, sample), (was, for_good), (now, _) in zip(pairs, before, after, strict=True):
                assert not (for_good & ~now).any(), (seed, plugin)
                if (was & ~now).any():
                    lifted += 1
                    assert plugin.helped_by(sample, moved, game.cluster), (seed, plugin)
            before = after
    assert lifted > 50


def test_nodes_with_equal_traits_can_trade_places(games):
    traded = 0
    for seed, game in games:
        nodes, rows = game.nodes, []
        for sample in game.pods:
            rows += [refusal.nodes for _, refusal in game.rules.refusals(sample, nodes)]
            rows += [trait for plugin in game.filters(sample) for trait in plugin.traits(sample, nodes)]
        columns = np.array(rows).T
        twins = [(a, b) for a, b in itertools.combinations(range(len(nodes)), 2) if (columns[a] == columns[b]).all()]
        if not twins:
            continue
        traded += 1
        a, b = game.dice.choice(twins)
        mirror = [{a: b, b: a}.get(index, index) for index in range(len(nodes))]
        with game.cluster.trial():
            played = [(move, [game.rules.feasible(each, nodes) for each in game.pods]) for move in game.moves(6)]
        for (moved, name), masks in played:
            game.place(moved, nodes.name(mirror[nodes.layout.position[name]]))
            for sample, mask in zip(game.pods, masks, strict=True):
                assert (game.rules.feasible(sample, nodes)[mirror] == mask).all(), seed
    assert traded > 50


def declared(plugin, sample):
    return plugin.coupling(sample.shape) if plugin.applies(sample.shape) else UNCOUPLED


def same_domain(game, key, name):
    value = game.cluster.nodes[name].labels.get(key)
    return game.nodes.has_label(key, value) if value else ~game.nodes.everywhere()


def kept_from(game, plugin, sample, moved, name):
    """The nodes that the filter's declarations close to `sample`, once `moved` is on the named node."""
    mine, theirs = declared(plugin, sample), declared(plugin, moved)
    closed = same_domain(game, HOSTNAME, name) & bool(set(mine.exclusive) & set(theirs.exclusive))
    for terms, other in ((mine.avoids, moved), (theirs.avoids, sample)):
        for term in terms:
            closed |= same_domain(game, term.topology_key, name) & matches(term.pods, other, game.cluster)
    return closed


def may_change(game, plugin, sample, moved, name):
    """The nodes on which the filter's declarations let that placement change its answer for `sample`."""
    mine, theirs = declared(plugin, sample), declared(plugin, moved)
    counted = [rule.pods for rule in (*mine.needs, *(spread for spread in mine.spreads if spread.hard))]
    if (mine.shared_supply and theirs.shared_supply) or any(matches(each, moved, game.cluster) for each in counted):
        return game.nodes.everywhere()
    competes = any(map(plugin.enforces, sample.shape.requests.keys() & moved.shape.requests.keys()))
    on_node = same_domain(game, HOSTNAME, name) & bool(competes or (mine.exclusive and theirs.exclusive))
    return on_node | kept_from(game, plugin, sample, moved, name)


def test_a_placement_changes_a_filters_answer_only_as_declared(games):
    changed, closed = Counter(), Counter()
    for seed, game in games:
        pairs = [(plugin, sample) for sample in game.pods for plugin in game.rules.applicable(sample.shape).filters]
        assert not any(declared(*pair).unknown for pair in pairs)
        before = [game.refused(*pair) for pair in pairs]
        for move in game.moves(5):
            after = [game.refused(*pair) for pair in pairs]
            for (plugin, sample), was, now in zip(pairs, before, after, strict=True):
                kept = kept_from(game, plugin, sample, *move)
                assert not (kept & ~now).any(), (seed, plugin)
                assert not ((was != now) & ~may_change(game, plugin, sample, *move)).any(), (seed, plugin)
                changed[type(plugin).__name__] += int((was != now).any())
                closed[type(plugin).__name__] += int(kept.any())
            before = after
    assert set(+closed) == {"InterPodAffinity", "NodePorts"}
    volumes = {"NodeVolumeLimits", "VolumeBinding", "VolumeRestrictions"}
    assert set(+changed) == {*+closed, *volumes, "NodeResourcesFit", "PodTopologySpread"}


def test_a_pod_passes_only_where_its_declared_needs_and_enforced_requests_are_met(games):
    refused = Counter()
    for seed, game in games:
        list(game.moves(3))
        for sample, plugin in [(each, dynamic) for each in game.pods for dynamic in game.filters(each)]:
            passes, needs = ~game.refused(plugin, sample), declared(plugin, sample).needs
            for resource in filter(plugin.enforces, sample.shape.requests):
                short = game.nodes.free(resource) < sample.shape.requests[resource]
                assert not (passes & short).any(), (seed, plugin)
                refused["requests"] += int(short.any())
            placed = [*game.cluster.placements.values(), (sample, None, ())]
            hosts = [name for other, name, _ in placed if all(matches(t.pods, other, game.cluster) for t in needs)]
            beside = [
                sum((same_domain(game, term.topology_key, name) for name in hosts if name), ~game.nodes.everywhere())
                for term in needs
            ]
            if needs and (None not in hosts or np.any(beside)):
                assert not (passes & ~np.all(beside, axis=0)).any(), (seed, plugin)
                refused["needs"] += int(not np.all(beside))
    assert min(refused["requests"], refused["needs"]) > 20


def rules_of(**profile):
    return Scenario(Settings(profiles=(Profile(**profile),))).scheduler.rules["py-scheduler"]


def test_only_the_filters_that_run_couple_pods():
    shape = record(pod("p", port=80, affinity=affinity("podAntiAffinity", ZONE, app="u"))).shape
    assert rules_of().coupling(shape) == Coupling(avoids=shape.anti_affinity, exclusive=shape.ports)
    assert rules_of(filters=("NodePorts",)).coupling(shape) == Coupling(exclusive=shape.ports)
    assert rules_of(filters=("NodeName", "NodeResourcesFit")).coupling(shape) == UNCOUPLED
    assert Extenders(()).coupling(shape) == UNCOUPLED


@pytest.mark.parametrize("hard", [False, True])
def test_a_default_spread_is_an_unknown_coupling_if_it_is_hard(hard):
    rules = rules_of(default_spread=(DefaultSpread(max_skew=1, topology_key=ZONE, hard=hard),))
    assert rules.coupling(record(pod("p")).shape) == Coupling(unknown=hard)


def test_a_resource_is_checked_only_if_a_filter_enforces_it():
    ignoring = rules_of(fit=FitArgs(ignored_resources=frozenset({"example.com/a"})))
    assert [ignoring.checks(name) for name in ("cpu", "example.com/a", "example.com/b")] == [True, False, True]
    assert not rules_of(filters=("NodePorts",)).checks("cpu")


ENGINE = Path(engine.__file__).parent
RULE_FIELDS = {
    "affinity",
    "anti_affinity",
    "preferred_terms",
    "spread",
    "ports",
    "volumes",
    "resource_claims",
    "profile",
}


def plugin_knowledge(source):
    """The plugins that the source names, and the fields that it reads which are a plugin's business."""
    named = re.findall("|".join([*BUILT_IN, "Extenders"]), source)
    return {*named, *(RULE_FIELDS & {at.attr for at in ast.walk(ast.parse(source)) if isinstance(at, ast.Attribute)})}


def test_the_search_names_no_plugin_and_reads_no_plugins_rules():
    assert plugin_knowledge('"NodePorts" in rules.profile.filters and shape.ports') == {"NodePorts", "profile", "ports"}
    files = [*(ENGINE / "search").rglob("*.py"), ENGINE / "room" / "displacement.py"]
    assert ENGINE / "search" / "problem.py" in files
    assert {path.name: found for path in files if (found := plugin_knowledge(path.read_text()))} == {}


def test_a_pod_is_helped_by_one_with_the_same_terms_that_alone_may_go_first():
    plugin, cluster = InterPodAffinity(hard_weight=1, ignore_preferred_of_existing=False), Scenario().world.cluster
    near = affinity("podAffinity", ZONE, app="u")
    first, follower = record(pod("first", labels={"app": "u"}, affinity=near)), record(pod("follower", affinity=near))
    assert plugin.helped_by(follower, first, cluster)
    assert not plugin.helped_by(first, first, cluster)


def test_other_pods_that_fill_the_emptiest_domain_raise_the_most_that_a_spread_allows():
    nodes = Nodes(Scenario().put(node("a", zone="a"), node("b", zone="b")).world.cluster)
    spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"app": "u"}}
    sample = record(pod("p", labels={"app": "u"}, topologySpreadConstraints=[spread]))
    helper, room = record(pod("helper", labels={"app": "u"})), np.array([9, 0])
    assert [PodTopologySpread(None).most(sample, nodes, room, [helper] * count) for count in (0, 2)] == [1, 3]
