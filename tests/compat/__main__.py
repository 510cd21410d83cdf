"""Runs the release beside this checkout and compares them. Also checks that released/ is what the release gives."""

import argparse
import difflib
import io
import json
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from tests.compat import RELEASE, RELEASED, ROOT, facts, manifests, scene, stored, upgrade
from tests.compat.programs import CHECKOUT, SOURCE, install_release

PLUGIN = SOURCE / "examples/plugin"


def as_lines(items):
    return "".join(f"{item}\n" for item in items)


def compare_offline(release, snapshot):
    """Returns the release's facts."""
    with tempfile.TemporaryDirectory() as scratch:
        released = release.offline_facts(snapshot, PLUGIN, Path(scratch, "released"))
        facts.require(released, CHECKOUT.offline_facts(snapshot, PLUGIN, Path(scratch, "checkout")))
    for path in (fact.removesuffix(" is a list") for fact in released if fact.endswith(" is a list")):
        filled = any(fact.startswith(f"{path}[]") for fact in released)  # a child has the keys of its parent
        assert filled or ".children[]" in path, f"{path} is always empty, so its items are not compared"
    print(f"{len(released)} facts hold for flags, configuration, the plugin API and JSON output on {snapshot.name}.")
    return released


def compare_live(release, installed, scratch):
    """Returns what the release stored and its facts, and leaves its snapshots in `scratch`."""
    with scene.cluster_with(installed) as cluster:
        state, said = scene.run_release(release, cluster)
        for output in ("json", "yaml"):
            (scratch / f"new-snapshot.{output}").write_text(scene.snapshot(release, cluster, output))
        released = said | facts.snapshot_keys((scratch / "new-snapshot.json").read_text())
        with redirect_stdout(io.StringIO()) as log:
            try:
                upgrade.check(cluster, installed, released)
            except AssertionError as error:
                error.add_note(log.getvalue())
                raise
    print(f"The upgrade works, and {len(released)} facts hold for metrics, logs and the keys of a snapshot.")
    return state, said


def differences(name, text):
    """Between a fixture and its new text. No two snapshots have the same UIDs and times, so only their keys count."""
    forms = {"snapshot.json": lambda text: sorted(facts.snapshot_keys(text)), "stored.jsonl": stored.without_timing}
    old, new = map(forms.get(name, str.splitlines), ((RELEASED / name).read_text(), text))
    return difflib.unified_diff(old, new, name, n=0, lineterm="")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.compat", description=__doc__)
    parser.add_argument("--write", action="store_true", help="rewrite released/")
    write = parser.parse_args().write
    release, installed = install_release(), manifests.read(SOURCE)
    release.run("tests.compat.config_coverage")
    facts.require(manifests.crd_fields(installed), manifests.crd_fields(manifests.read(ROOT)))
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        state, said = compare_live(release, installed, scratch)
        for path in sorted(scratch.iterdir()):
            compare_offline(release, path)
        snapshot = (scratch / "new-snapshot.json").read_text()
    if write:
        (RELEASED / "snapshot.json").write_text(snapshot)
    fixtures = {
        "offline.txt": as_lines(compare_offline(release, RELEASED / "snapshot.json")),
        "operator.txt": as_lines(sorted(said)),
        "stored.jsonl": state,
        "manifests.jsonl": as_lines(json.dumps(each, separators=(",", ":")) for each in installed),
        **{f"plugin/{path.name}": path.read_text() for path in PLUGIN.iterdir() if path.is_file()},
    }
    for name, text in fixtures.items() if write else ():
        (RELEASED / name).parent.mkdir(exist_ok=True)
        (RELEASED / name).write_text(text)
    fixtures["snapshot.json"] = snapshot
    if stale := [line for name, text in fixtures.items() for line in differences(name, text)]:
        sys.exit(as_lines(stale) + f"{RELEASED} is not what {RELEASE} gives; run `make compat ARGS=--write`")
    print(f"The fixtures are what {RELEASE} gives.")


main()
