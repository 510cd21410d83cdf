from py_scheduler.config.loader import load
from py_scheduler.model.settings import Profile
from tests.conformance.compare import FILTERS, Tally, compare, control_plane
from tests.conformance.generate import SCORES, STRATEGIES


def test_a_slice_of_the_comparison_with_kube_scheduler():
    tally = Tally()
    with control_plane() as sandbox:
        for seed in range(2):
            compare(sandbox, seed, 100, tally)
    assert tally.wrong_sets + tally.wrong_scores == []
    assert set(tally.refused) == set(FILTERS)
    assert all(tally.scored[name] for name in SCORES + STRATEGIES)


def test_the_configuration_that_kube_scheduler_writes_out_gives_our_default_profile(sandbox, tmp_path):
    written = tmp_path / "config.yaml"
    assert sandbox.start_kube_scheduler(flags=[f"--write-config-to={written}"]).popen.wait(60) == 0
    assert load(str(written)).settings.profiles == (Profile(),)
