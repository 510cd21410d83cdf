from tests.chaos.run import run


def test_a_round_of_chaos_breaks_no_promise():
    violations, faults, counts = run(seed=0, rounds=1)
    assert violations == []
    assert faults.total() >= 10 and counts["claims left allocated by those"] >= 1
    assert counts["leaders killed"] == 1 and counts["pods rolled back"] >= 1 and counts["trees bound whole"] == 4
