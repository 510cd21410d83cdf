"""A short slice of `make lifecycle`."""

from tests.lifecycle import report
from tests.lifecycle.run import Options, run


def test_a_short_life_breaks_no_promise(sandbox, operator_kubeconfig):
    result = run(sandbox, operator_kubeconfig, 0, Options(moves=60))
    assert not result.violations, "\n".join(report.violations(0, result))
    assert len(result.steps) == 60 and result.checked["binds"] >= 10
