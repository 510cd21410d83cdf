import copy

import pytest

from py_scheduler.model import keys
from py_scheduler.model.upstream import normalize

GANG = {"gang": {"minCount": 3}}


def native(version, kind, **spec):
    return {"apiVersion": f"scheduling.k8s.io/{version}", "kind": kind, "metadata": {"name": "x"}, "spec": spec}


@pytest.mark.parametrize(
    ("given", "spec"),
    [
        (
            native("v1alpha1", "Workload", podGroups=[{"name": "a", "policy": GANG}]),
            {"podGroupTemplates": [{"name": "a", "schedulingPolicy": GANG}]},
        ),
        (
            native("v1alpha2", "Workload", podGroupTemplates=[{"name": "a", "disruptionMode": "Pod"}]),
            {"podGroupTemplates": [{"name": "a", "disruptionMode": {"single": {}}}]},
        ),
        (
            native(
                "v1alpha2",
                "PodGroup",
                disruptionMode="PodGroup",
                podGroupTemplateRef={"workload": {"workloadName": "w", "podGroupTemplateName": "a"}},
            ),
            {"disruptionMode": {"all": {}}, "workloadRef": {"workloadName": "w", "templateName": "a"}},
        ),
        (native("v1beta1", "PodGroup", schedulingPolicy=GANG), {"schedulingPolicy": GANG}),
        (native("v1alpha3", "CompositePodGroup", priority=4), {"priority": 4}),
    ],
)
def test_every_version_comes_out_in_our_spelling(given, spec):
    before = copy.deepcopy(given)
    ours = normalize(given)
    assert ours == {**given, "apiVersion": keys.API_VERSION, "spec": spec}
    assert given == before
    assert normalize(ours) is ours


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (native("v1alpha1", "PodGroup"), "has no PodGroup; that kind is in v1alpha2, v1alpha3, v1beta1"),
        (native("v9", "Workload"), "v9 has no Workload"),
        (native("v1", "PriorityClass"), "is not a Workload"),
        (native("v1alpha1", "Workload"), "spec.podGroups is missing"),
        (native("v1alpha1", "Workload", podGroups=["a"]), r"podGroups\[0\] must be a mapping"),
        (native("v1alpha1", "Workload", podGroups=[{"schedulingPolicy": GANG}]), "this one calls it policy"),
        (native("v1alpha2", "PodGroup", disruptionMode={"all": {}}), "must be Pod or PodGroup"),
        (native("v1alpha2", "PodGroup", podGroupTemplateRef={}), "workload is missing"),
        ({"apiVersion": f"{keys.GROUP}/v1", "kind": "PodGroup"}, f"use {keys.API_VERSION}"),
    ],
)
def test_nonsense_is_refused_with_its_cause(given, cause):
    with pytest.raises(ValueError, match=cause):
        normalize(given)
