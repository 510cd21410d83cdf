import pytest
import yaml

from py_scheduler.config.loader import load
from py_scheduler.model.settings import Profile
from tests.conformance import compare_claims
from tests.conformance.compare import FILTERS, Tally, compare, control_plane
from tests.conformance.generate import SCORES, STRATEGIES


@pytest.fixture(scope="module")
def bare():
    with control_plane() as sandbox:
        yield sandbox


def test_a_slice_of_the_comparison_with_kube_scheduler(bare):
    tally = Tally()
    for seed in range(2):
        compare(bare, seed, 100, tally)
    assert tally.wrong_sets + tally.wrong_scores == []
    assert set(tally.refused) == set(FILTERS)
    assert all(tally.scored[name] for name in SCORES + STRATEGIES)


def test_a_slice_of_the_comparison_for_claims():
    tally = compare_claims.ClaimTally()
    with compare_claims.control_plane(gates=True) as sandbox:
        compare_claims.compare(sandbox, 0, 60, True, tally)
        assert tally.wrong + compare_claims.wrong_verdicts(sandbox) == []
    assert len(tally.told_apart) >= 10


def test_the_configuration_that_kube_scheduler_writes_out_gives_our_default_profile(bare, tmp_path):
    path = tmp_path / "config.yaml"
    assert bare.start_kube_scheduler(flags=[f"--write-config-to={path}"]).popen.wait(60) == 0
    written = yaml.safe_load(path.read_text())
    del written["leaderElection"]["resourceName"]  # kube-scheduler's own Lease is refused
    path.write_text(yaml.safe_dump(written))
    assert load(str(path)).settings.profiles == (Profile(),)
