import json
import re
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from py_scheduler.config import catalog, load, policy
from py_scheduler.files.fields import Field
from py_scheduler.model import keys
from py_scheduler.model.errors import BadInput
from py_scheduler.model.settings import (
    DEFAULT_FILTERS,
    DEFAULT_SCORES,
    ClientSettings,
    DefaultSpread,
    Extender,
    ExtenderTLS,
    FitArgs,
    GangSettings,
    LeaderElection,
    ScaleInSettings,
    Settings,
)

HEAD = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
EVERYTHING = """
parallelism: 4
percentageOfNodesToScore: 30
podInitialBackoffSeconds: 2
podMaxBackoffSeconds: 20
clientConnection: {kubeconfig: /etc/kubeconfig, qps: 12.5, burst: 30, contentType: application/json}
leaderElection:
  {leaderElect: true, leaseDuration: 1m30s, renewDeadline: 20s, retryPeriod: 500ms, resourceLock: leases,
   resourceName: second, resourceNamespace: ops}
extenders:
  - {urlPrefix: "https://x/s", filterVerb: f, prioritizeVerb: p, weight: 3, enableHTTPS: true, httpTimeout: 2s,
     nodeCacheCapable: true, ignorable: true, tlsConfig: {serverName: x, caData: Y2E=},
     managedResources: [{name: a.io/x, ignoredByScheduler: true}, {name: a.io/y}]}
profiles:
  - schedulerName: first
    percentageOfNodesToScore: 0
    pluginConfig:
      - name: NodeResourcesFit
        args:
          apiVersion: kubescheduler.config.k8s.io/v1
          kind: NodeResourcesFitArgs
          ignoredResources: [b.io/z]
          ignoredResourceGroups: [c.io]
          scoringStrategy:
            type: RequestedToCapacityRatio
            resources: [{name: cpu}, {name: nvidia.com/gpu, weight: 5}]
            requestedToCapacityRatio: {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}
      - {name: NodeResourcesBalancedAllocation, args: {resources: [{name: cpu, weight: 1}, {name: a.io/y}]}}
      - name: NodeAffinity
        args:
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [a]}]}]
            preferredDuringSchedulingIgnoredDuringExecution:
              - {weight: 7, preference: {matchFields: [{key: metadata.name, operator: In, values: [n1]}]}}
      - {name: InterPodAffinity, args: {hardPodAffinityWeight: 0, ignorePreferredTermsOfExistingPods: true}}
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints: [{maxSkew: 2, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]
      - {name: VolumeBinding, args: {bindTimeoutSeconds: 30, shape: [{utilization: 0, score: 10}]}}
      - {name: DefaultPreemption, args: {minCandidateNodesAbsolute: 5}}
      - {name: DynamicResources, args: {filterTimeout: 10s}}
      - {name: AcceleratorPacking, args: {resources: ["a.io/*"]}}
  - schedulerName: second
    pluginConfig:
      - name: Gang
        args: {rollbackAfterSeconds: 0.5, reserveAfterSeconds: 0, maxReservations: 2, preemptForeignPods: true}
      - name: CompactScaleIn
        args:
          enable_scale_in_score: true
          scale_in_priority: wl
          node_tiers: [{matchLabels: {pool: a}}]
          workload_balancer_scoring_qps: 5
          workload_balancer_third_party_types: "apps.kruise.io/v1alpha1/clonesets, a.io/v1/things,"
"""
PLUGINS = """
from py_scheduler.engine.nodes.plugin import Filter, Score

class Cool(Filter, Score):
    def __init__(self, limit, unit="C"): ...
    def filter(self, pod, nodes): ...
    def score(self, pod, nodes): ...

class Near(Score):
    def score(self, pod, nodes): ...

class Unfinished(Filter): ...
"""


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """Runs in a directory where a package with plugins is installed."""
    (tmp_path / "site_plugins.py").write_text(PLUGINS)
    (info := tmp_path / "site_plugins-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: site-plugins\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[py_scheduler.plugins]\nCool = site_plugins:Cool\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)


def loaded(text, head=HEAD, **flags):
    Path("c").write_text(head + text)
    return load("c", **flags)


def plugins(text):
    return f"profiles: [{{plugins: {{{text}}}}}]"


def args(name, text):
    return f"profiles: [{{pluginConfig: [{{name: {name}, args: {{{text}}}}}]}}]"


def legacy(**fields):
    return loaded(json.dumps({"kind": "Policy", "apiVersion": "v1", **fields}, indent=1), head="")


def test_no_file_and_a_bare_file_give_the_defaults():
    assert load(None) == loaded("") == legacy() == (Settings(), (), ())


def test_every_setting_arrives():
    settings, warnings, ignored = loaded(EVERYTHING)
    first, second = settings.profiles
    assert first.fit == FitArgs(
        strategy="RequestedToCapacityRatio",
        resources=(("cpu", 1), ("nvidia.com/gpu", 5)),
        shape=((0, 0), (100, 10)),
        ignored_resources={"a.io/x", "b.io/z"},
        ignored_resource_groups={"c.io"},
    )
    assert second.fit == FitArgs(ignored_resources={"a.io/x"})
    assert first.balanced_resources == ("cpu", "a.io/y")
    assert first.added_affinity.required.node_selector_terms[0].match_expressions[0].values == ("a",)
    assert first.added_affinity.preferred[0].weight == 7
    assert (first.hard_pod_affinity_weight, first.ignore_preferred_terms_of_existing_pods) == (0, True)
    assert first.default_spread == (DefaultSpread(max_skew=2, topology_key="rack", hard=True),)
    assert (first.volume_bind_timeout_seconds, first.accelerators) == (30, ("a.io/*",))
    assert settings.gang == GangSettings(
        rollback_after_seconds=0.5, reserve_after_seconds=0, max_reservations=2, preempt_foreign_pods=True
    )
    assert replace(settings.scale_in, node_tiers=()) == ScaleInSettings(
        enabled=True,
        priority="wl",
        qps=5,
        third_party_types=(("apps.kruise.io", "v1alpha1", "clonesets"), ("a.io", "v1", "things")),
    )
    assert settings.client == ClientSettings(kubeconfig="/etc/kubeconfig", qps=12.5, burst=30)
    assert settings.leader_election == LeaderElection(
        enabled=True, name="second", namespace="ops", lease_seconds=90, renew_deadline_seconds=20, retry_seconds=0.5
    )
    assert settings.extenders == (
        Extender(
            url_prefix="https://x/s",
            filter_verb="f",
            prioritize_verb="p",
            weight=3,
            managed_resources={"a.io/x", "a.io/y"},
            node_cache_capable=True,
            ignorable=True,
            timeout_seconds=2,
            enable_https=True,
            tls=ExtenderTLS(server_name="x", ca_data=b"ca"),
        ),
    )
    assert (settings.initial_backoff_seconds, settings.max_backoff_seconds) == (2, 20)
    assert warnings == ()
    assert sorted(line.split(": ")[1].split(".")[-1] for line in ignored) == [
        *("contentType", "filterTimeout", "minCandidateNodesAbsolute"),
        *("parallelism", "percentageOfNodesToScore", "shape"),
    ]


WEIGHTS = dict(DEFAULT_SCORES)
NO_TAINTS = {name: weight for name, weight in DEFAULT_SCORES if name != "TaintToleration"}
ALL = "disabled: [{name: '*'}]"


@pytest.mark.parametrize(
    ("text", "filters", "scores"),
    [
        ("score: {enabled: [{name: ImageLocality, weight: 5}]}", DEFAULT_FILTERS, WEIGHTS | {"ImageLocality": 5}),
        ("multiPoint: {enabled: [{name: TaintToleration}]}", DEFAULT_FILTERS, WEIGHTS | {"TaintToleration": 1}),
        (
            "multiPoint: {enabled: [{name: NodeAffinity, weight: 9}]}, score: {enabled: [{name: NodeAffinity}]}",
            DEFAULT_FILTERS,
            WEIGHTS | {"NodeAffinity": 1},
        ),
        ("score: {disabled: [{name: TaintToleration}]}", DEFAULT_FILTERS, NO_TAINTS),
        ("multiPoint: {disabled: [{name: TaintToleration}]}", set(DEFAULT_FILTERS) - {"TaintToleration"}, NO_TAINTS),
        (f"score: {{{ALL}, enabled: [{{name: NodeAffinity, weight: 4}}]}}", DEFAULT_FILTERS, {"NodeAffinity": 4}),
        (f"multiPoint: {{{ALL}, enabled: [{{name: NodeAffinity}}]}}", ["NodeAffinity"], {"NodeAffinity": 1}),
        (f"multiPoint: {{{ALL}}}, filter: {{enabled: [{{name: NodePorts}}]}}", ["NodePorts"], {}),
        (f"multiPoint: {{enabled: [{{name: NodePorts}}]}}, filter: {{{ALL}}}", [], WEIGHTS),
        (f"preFilter: {{{ALL}}}, filter: {{disabled: [{{name: EBSLimits}}]}}", DEFAULT_FILTERS, WEIGHTS),
    ],
)
def test_plugin_sets_merge_as_in_kube_scheduler(text, filters, scores):
    settings, warnings, _ = loaded(plugins(text))
    assert set(settings.profiles[0].filters) == set(filters)
    assert dict(settings.profiles[0].scores) == scores
    off = ", ".join(name for name in DEFAULT_FILTERS if name not in filters)
    assert [warning.rpartition(": ")[2] for warning in warnings] == ([off] if off else [])


@pytest.mark.parametrize("point", ["postFilter", "multiPoint"])
@pytest.mark.parametrize("name", ["DefaultPreemption", "'*'"])
def test_preemption_can_be_switched_off(point, name):
    assert not loaded(plugins(f"{point}: {{disabled: [{{name: {name}}}]}}")).settings.profiles[0].preemption


@pytest.mark.parametrize(
    ("written", "aliases", "served", "warned"),
    [
        (["a", "b"], ["c", "b", "c"], [("a", "c"), ("b",)], False),
        ([None], ["c"], [("py-scheduler", "c")], False),
        (["default-scheduler", "b"], [], [("py-scheduler",), ("b",)], True),
        (["default-scheduler", "py-scheduler"], [], [("py-scheduler",)], True),
        (["default-scheduler"], ["default-scheduler"], [("py-scheduler", "default-scheduler")], False),
    ],
)
def test_profile_names(written, aliases, served, warned):
    text = yaml.dump({"profiles": [{"schedulerName": name} for name in written]})
    settings, warnings, _ = loaded(text, scheduler_names=aliases)
    assert ([profile.names for profile in settings.profiles], bool(warnings)) == (served, warned)


def test_flags_beat_the_file():
    assert not loaded("leaderElection: {leaderElect: true}", leader_elect=False).settings.leader_election.enabled
    assert load(None, leader_elect=True).settings.leader_election.enabled
    with pytest.raises(BadInput, match="--scheduler-name 'A b'"):
        load(None, scheduler_names=["A b"])


@pytest.mark.parametrize(
    ("written", "key"), [("null", keys.DELETION_COST), ("''", keys.BALANCER_SCORE), ("a.io/b", "a.io/b")]
)
def test_the_scale_in_key(written, key):
    text = args("CompactScaleIn", f"enable_scale_in_score: true, workload_balancer_score_annotation_key: {written}")
    settings, warnings, _ = loaded(text)
    assert settings.scale_in.annotation_key == key
    assert any("ReplicaSets read only" in warning for warning in warnings) == (key != keys.DELETION_COST)


@pytest.mark.parametrize(
    "tier",
    [
        "{pool: a}",
        "{matchLabels: {pool: a}}",
        "{matchExpressions: [{key: pool, operator: NotIn, values: [b]}]}",
        "pool=a",
        "'pool in (a, c), !spot, pool, pool != d'",
    ],
)
def test_node_tiers_in_each_spelling(tier):
    (selector,) = loaded(args("CompactScaleIn", f"node_tiers: [{tier}]")).settings.scale_in.node_tiers
    assert (selector.matches({"pool": "a"}), selector.matches({"pool": "b"})) == (True, False)


def test_users_plugins_by_entry_point_and_by_import_path():
    (profile,) = loaded("""profiles:
      - plugins: {multiPoint: {enabled: [{name: Cool, weight: 4}, {name: "site_plugins:Near"}]}}
        pluginConfig: [{name: Cool, args: {limit: 70}}]""").settings.profiles
    assert profile.filters == (*DEFAULT_FILTERS, "Cool")
    assert profile.scores == (*DEFAULT_SCORES, ("Cool", 4), ("site_plugins:Near", 1))
    assert [(cls.__name__, given) for cls, given in profile.custom.values()] == [("Cool", {"limit": 70}), ("Near", {})]


def enabling(name, point="filter"):
    return plugins(f"{point}: {{enabled: [{{name: '{name}'}}]}}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("profiles:\n- plugins:\n    scor: {}", "c:5: profiles[0].plugins.scor: unknown field; did you mean score?"),
        (enabling("NodeAfinity"), "unknown plugin 'NodeAfinity'; did you mean NodeAffinity?"),
        (plugins("score: {disabled: [{name: imagelocality}]}"), "did you mean ImageLocality?"),
        (args("Gnag", ""), "did you mean Gang?"),
        (enabling("Col"), "did you mean Cool?"),
        (enabling("ImageLocality"), "ImageLocality has no filter"),
        (enabling("site_plugins:Near"), "has no filter"),
        (enabling("site_plugins:Unfinished"), "does not define filter"),
        (enabling("absent_module:X"), "cannot import absent_module:X: ModuleNotFoundError"),
        (enabling("json:JSONDecoder"), "must be a subclass of Filter or Score"),
        (enabling("Cool"), "missing a required argument: 'limit'"),
        (enabling("Cool")[:-2] + ", pluginConfig: [{name: Cool, args: {limt: 1}}]}]", "did you mean limit?"),
        (plugins("score: {enabled: [{name: NodeAffinity}, {name: NodeAffinity}]}"), "enabled twice"),
        ("profiles: [{}, {}]", "py-scheduler is listed twice"),
        ("profiles: [{schedulerName: A b}]", "'A b' is not a name"),
        ("percentageOfNodesToScore: 101", "percentageOfNodesToScore: Expected `int` <= 100"),
        ("parallelism: true", "parallelism: Expected `int`, got `bool`"),
        ("podInitialBackoffSeconds: 20", "podMaxBackoffSeconds: Expected `int` >= 20"),
        ("leaderElection: {resourceName: kube-scheduler}", "kube-scheduler's own Lease"),
        ("leaderElection: {leaseDuration: 15}", "not a duration"),
        ("leaderElection: {leaseDuration: -15s}", "not a duration"),
        (args("Gang", "maxReservations: '2'"), "args.maxReservations: Expected `int`, got `str`; remove the quotes"),
        ("leaderElection: {leaderElect: true, leaseDuration: 5s}", "must be longer than renewDeadline"),
        (args("Gang", "maxReservation: 1"), "did you mean maxReservations?"),
        (args("NodePorts", "x: 1"), "unknown field"),
        (args("InterPodAffinity", "hardPodAffinityWeight: 101"), "<= 100"),
        (args("NodeResourcesFit", "scoringStrategy: {type: MostAlocated}"), "did you mean MostAllocated?"),
        (args("NodeResourcesFit", "scoringStrategy: {type: RequestedToCapacityRatio}"), "at least one point"),
        (args("NodeResourcesBalancedAllocation", "resources: [{name: cpu, weight: 2}]"), "<= 1"),
        (args("PodTopologySpread", "defaultConstraints: [{}]"), "needs defaultingType: List"),
        (args("PodTopologySpread", "defaultingType: List, defaultConstraints: [{minDomains: 2}]"), "only 1 is"),
        (args("CompactScaleIn", "workload_balancer_scoring_qps: 0"), "> 0"),
        (args("CompactScaleIn", "workload_balancer_third_party_types: a.io/things"), "not group/version/plural"),
        (args("CompactScaleIn", "node_tiers: ['a=b=c']"), "is not a selector"),
        (args("CompactScaleIn", "node_tiers: [{matchLabel: {a: b}}]"), "did you mean matchLabels?"),
        (
            args("Gang", "maxReservations: 2")[:-1] + ", {schedulerName: b, pluginConfig: [{name: Gang}]}]",
            "Gang holds for all profiles",
        ),
        ("extenders: [{urlPrefix: 'http://x', bindVerb: bind}]", "bindVerb: is not supported"),
        ("extenders: [{urlPrefix: 'http://x', preemptVerb: p}]", "preemptVerb: is not supported"),
        ("extenders: [{urlPrefix: 'http://x', prioritizeVerb: p}]", "weight: is required"),
        ("extenders: [{urlPrefix: 'x:80'}]", "is not a URL"),
        ("extenders: [{urlPrefix: 'http://x', managedResources: [{name: cpu}]}]", "not an extended resource"),
        ("extenders: [{urlPrefix: 'http://x', tlsConfig: {caData: '?'}}]", "caData: Invalid base64"),
        ("---\n" + HEAD, "c:4: a second configuration"),
    ],
)
def test_a_mistake_names_its_place_and_cure(text, message):
    with pytest.raises(BadInput, match=r"^c:\d+: ") as caught:
        loaded(text)
    assert message in str(caught.value)


def test_a_policy():
    settings, warnings, ignored = legacy(
        predicates=[{"name": "GeneralPredicates"}, {"name": "NoDiskConflict"}],
        priorities=[
            {"name": name, "weight": 2}
            for name in ("MostRequestedPriority", "EqualPriority", "SelectorSpreadPriority", "EvenPodsSpreadPriority")
        ],
        hardPodAffinitySymmetricWeight=10,
        alwaysCheckAllPredicates=True,
        extenders=[{"urlPrefix": "http://x", "FilterVerb": "f", "enableHttps": False, "httpTimeout": 1_500_000_000}],
    )
    (profile,) = settings.profiles
    off = ["NodeVolumeLimits", "VolumeZone", "PodTopologySpread", "InterPodAffinity"]
    assert profile.filters == tuple(name for name in DEFAULT_FILTERS if name not in off)
    assert warnings[0].endswith(", ".join(off))
    assert profile.scores == (("NodeResourcesFit", 2), ("EqualPriority", 2), ("PodTopologySpread", 4))
    assert (profile.fit.strategy, profile.hard_pod_affinity_weight) == ("MostAllocated", 10)
    assert profile.default_spread is None
    assert settings.extenders == (Extender(url_prefix="http://x", filter_verb="f", timeout_seconds=1.5),)
    assert ["alwaysCheckAllPredicates" in line for line in ignored] == [True]


def test_a_policy_with_empty_lists_keeps_only_the_filters_that_are_always_on():
    (profile,) = legacy(predicates=[], priorities=[]).settings.profiles
    assert set(profile.filters) == {
        "TaintToleration",
        "NodeUnschedulable",
        "VolumeBinding",
        "DynamicResources",
        "NodeDeclaredFeatures",
    }
    assert profile.scores == ()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"predicates": [{"name": "HostNam"}]}, r"c:6: predicates\[0\].name: .*did you mean HostName"),
        ({"predicates": [{"name": "x", "argument": {"labelsPresence": {}}}]}, "use NodeAffinity's addedAffinity"),
        ({"priorities": [{"name": "EqualPriority", "weight": 0}]}, ">= 1"),
        ({"priorities": [{"name": f"{n}RequestedPriority", "weight": 1} for n in ("Least", "Most")]}, "only one of"),
        ({"extenders": [{"urlPrefix": "http://x", "bindVerb": "b"}]}, r"c:7: extenders\[0\].bindVerb"),
    ],
)
def test_mistakes_in_a_policy(fields, message):
    with pytest.raises(BadInput, match=message):
        legacy(**fields)


MANUAL = (Path(__file__).parents[2] / "docs/configuration.md").read_text()


def test_the_manual_names_everything_that_the_loader_knows(monkeypatch):
    known = {*catalog.NAMES, *policy.PREDICATES, *policy.PRIORITIES, *policy.INERT_PRIORITIES}
    only = Field.only

    def recording(field, *names):
        if "addedAffinity" not in field.path and "node_tiers" not in field.path:  # Kubernetes' own selectors
            known.update(names)
        return only(field, *names)

    monkeypatch.setattr(Field, "only", recording)
    loaded(EVERYTHING)
    legacy(priorities=[{"name": "RequestedToCapacityRatioPriority", "weight": 1}])
    tables = " ".join(line for line in MANUAL.splitlines() if line.startswith("|"))
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", tables))))
    assert {"bindTimeoutSeconds", "caData", "labelsPresence"} <= known
    assert known - named == set()


def test_the_manuals_example_loads():
    example = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]
    assert loaded(example, head="").settings.scheduler_names == {"py-scheduler", "packed"}
