import tomllib
from pathlib import Path

import pytest

from py_scheduler.api import Filter, Refusal, Score
from py_scheduler.config.loader import load
from py_scheduler.model.keys import RACK
from py_scheduler.model.settings import Profile, Settings
from tests.support.scenario import leaf, node, nodes, pod, record, schedule

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"


@pytest.mark.parametrize("name", ["CoolNodes", "'cool_nodes:CoolNodes'"])
def test_the_example_filters_and_scores(name, tmp_path, monkeypatch):
    installed = tmp_path / "cool_nodes-0.1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: cool-nodes\nVersion: 0.1.0\n")
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [f"[{group}]\n{key} = {target}\n" for group, points in groups.items() for key, target in points.items()]
    (installed / "entry_points.txt").write_text("".join(lines))
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.syspath_prepend(tmp_path)
    config = tmp_path / "config.yaml"
    config.write_text((EXAMPLE / "config.yaml").read_text().replace("CoolNodes", name))

    cluster = [node(f"at-{heat}", cpu=1, labels={"example.com/degrees": heat}) for heat in ("60", "7", "75")]
    pods = [pod(f"p{index}", created=index) for index in range(3)]
    result = schedule(cluster, pods, settings=load(str(config)).settings)
    assert result.placed == {"p0": "at-7", "p1": "at-60"}
    assert "1 node(s) were hotter than 70 degrees" in result.reasons["p2"]


class Faulty(Filter, Score):
    def filter(self, pod, nodes):
        if pod.name == "raises":
            raise KeyError("rack")
        yield Refusal([False] if pod.name == "bad-mask" else ~nodes.everywhere(), "never")

    def score(self, pod, nodes):
        return nodes.everywhere() * (101 if pod.name == "bad-score" else 1)


def test_a_faulty_plugin_fails_only_that_pod():
    profile = Profile(filters=("Faulty",), scores=(("Faulty", 1),), custom={"Faulty": (Faulty, {})})
    pods = [pod(name) for name in ("bad-mask", "bad-score", "raises", "sound")]
    result = schedule(nodes(2), pods, settings=Settings(profiles=(profile,)))
    assert list(result.placed) == ["sound"]
    assert "plugin Faulty failed on pod raises: KeyError: 'rack'" in result.reasons["raises"]
    assert "boolean array" in result.reasons["bad-mask"]
    assert "from 0 to 100" in result.reasons["bad-score"]


class Namesake(Filter, Score):
    """Its own methods have the names of some that the engine calls on built-in plugins."""

    def __init__(self, static):
        self.static = static

    def coupling(self):
        raise AssertionError

    enforces = firm_score = coupling

    def filter(self, pod, nodes):
        return ()

    def score(self, pod, nodes):
        return nodes.has_label(RACK, "r2") * 100


@pytest.mark.parametrize("static", [False, True])
def test_a_plugin_is_taken_to_couple_pods_unless_it_is_static(static):
    custom = {"Own": (Namesake, {"static": static})}
    profile = Profile(filters=("Own", "NodeResourcesFit"), scores=(("Own", 1),), custom=custom)
    cluster = [node(f"n{index}", rack=f"r{index}") for index in range(3)]
    result = schedule(cluster, leaf(3, ranked=True), settings=Settings(profiles=(profile,)))
    assert list(result.placed.values()) == ["n2"] * 3
    assert result.scheduler.rules["py-scheduler"].coupling(record(pod("p")).shape).unknown is not static


class Scribbler(Filter):
    def filter(self, pod, nodes):
        cpu = nodes.allocatable("cpu")
        cpu += 64000
        return ()


def test_a_plugin_that_changes_an_array_changes_only_its_copy():
    profile = Profile(filters=("Scribbler", "NodeResourcesFit"), custom={"Scribbler": (Scribbler, {})})
    assert schedule(nodes(1), pod("large", cpu=8), settings=Settings(profiles=(profile,))).placed == {}
