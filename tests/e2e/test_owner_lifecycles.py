"""The scenarios of `make integration` under the stand-in controllers, each in its hardest form only."""

import pytest

from py_scheduler.sandbox.control_plane import Sandbox
from tests.support.owner_lifecycles import jobsets
from tests.support.owner_lifecycles.bench import Bench, name_of
from tests.support.owner_lifecycles.failures import FailureScenarios
from tests.support.owner_lifecycles.leaderworkersets import LeaderWorkerSetScenarios
from tests.support.owners import JOBSETS
from tests.support.stand_ins.jobset import JobSetController
from tests.support.stand_ins.leaderworkerset import LeaderWorkerSetController


@pytest.fixture(scope="module")
def bench():
    with Sandbox(crds=True) as sandbox, JobSetController(sandbox), LeaderWorkerSetController(sandbox):
        yield Bench(sandbox)


@pytest.fixture
def short():
    return True


@pytest.fixture
def exit_code():
    return 0


@pytest.fixture
def killed():
    return True


@pytest.fixture
def kind():
    return "JobSet"


@pytest.fixture
def end():
    return "suspended"


class TestJobSet(jobsets.JobSetScenarios):
    def test_a_job_that_is_restarted_alone_starts_from_nothing(self, cluster):
        """Not in `make integration`, since only recent controllers have `RestartJob`, and behind a feature gate."""
        policy = {"maxRestarts": 1, "rules": [{"action": "RestartJob", "targetReplicatedJobs": ["work"]}]}
        jobsets.start(cluster, jobsets.training(0, workers=(2, 2), failurePolicy=policy))
        cluster.cordon(*jobsets.finish_prep(cluster), cluster.nodes_of("js-work-1")[0])
        succeeds, fails = map(name_of, cluster.pods("js-work-1"))
        cluster.finish(succeeds)
        cluster.wait_until(lambda: cluster.get("Job", "js-work-1")["status"].get("succeeded"))
        cluster.finish(fails, succeeded=False)

        pods = cluster.starts(2)
        expected = {"job-index": {"1"}, "restart-attempt": {"0"}, "job-restart-attempt": {"1"}}
        assert {key: jobsets.labels(pods, key) for key in expected} == expected
        assert jobsets.status(cluster, "work")["jobRestarts"] == [0, 1]
        assert cluster.get(JOBSETS, "js")["status"]["restarts"] == 0


class TestLeaderWorkerSet(LeaderWorkerSetScenarios):
    pass


class TestFailures(FailureScenarios):
    pass
