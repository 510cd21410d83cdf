from tests.conformance.compare import Tally, compare, control_plane


def test_a_slice_of_the_comparison_with_kube_scheduler():
    tally = Tally()
    with control_plane() as sandbox:
        for seed in range(2):
            compare(sandbox, seed, 100, tally)
    assert tally.failures() == []
