from pathlib import Path

from py_scheduler.kube.crds import files


def test_crds_directory_is_current():
    written = {path.name: path.read_text() for path in (Path(__file__).parents[2] / "crds").iterdir()}
    assert written == files(), "run `make crds`"
