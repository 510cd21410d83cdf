"""This checkout against what `make compat` stored of the release."""

import json

from tests.compat import RELEASED, ROOT, facts, manifests, scene, stored, upgrade
from tests.compat.programs import CHECKOUT


def lines(name):
    return (RELEASED / name).read_text().splitlines()


def released_manifests():
    return list(map(json.loads, lines("manifests.jsonl")))


def test_flags_configuration_json_snapshots_and_the_plugin_api_still_work(tmp_path):
    present = CHECKOUT.offline_facts(RELEASED / "snapshot.json", RELEASED / "plugin", tmp_path)
    facts.require(lines("offline.txt"), present)


def test_the_crds_keep_every_field():
    facts.require(manifests.crd_fields(released_manifests()), manifests.crd_fields(manifests.read(ROOT)))


def test_an_upgrade_under_the_released_roles_and_crds():
    snapshot_keys = facts.snapshot_keys((RELEASED / "snapshot.json").read_text())
    with scene.cluster_with(manifests.without_crd_upgrades(released_manifests())) as cluster:
        stored.restore(cluster, (RELEASED / "stored.jsonl").read_text())
        upgrade.check(cluster, released_manifests(), {*lines("operator.txt"), *snapshot_keys})
