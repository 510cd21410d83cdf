"""Every scenario under the real controllers, with enough room and too little, and with both ends of a deleted pod."""

import pytest

from py_scheduler.sandbox.control_plane import Sandbox
from tests.integration import controllers, inputs
from tests.support.owner_lifecycles.bench import Bench
from tests.support.owner_lifecycles.failures import FailureScenarios, SlowFailureScenarios
from tests.support.owner_lifecycles.jobsets import JobSetScenarios, SlowJobSetScenarios
from tests.support.owner_lifecycles.leaderworkersets import LeaderWorkerSetScenarios
from tests.support.owner_lifecycles.staged import StagedScenarios


@pytest.fixture(scope="module")
def bench():
    with Sandbox(crds=True) as sandbox:
        for project in controllers.PROJECTS:
            controllers.start(sandbox, project)
        yield Bench(sandbox, command=command) if (command := inputs.operator()) else Bench(sandbox)


@pytest.fixture(params=[False, True], ids=["room", "short"])
def short(request):
    return request.param


@pytest.fixture(params=[0, 1], ids=["exit0", "exit1"])
def exit_code(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["alive", "killed"])
def killed(request):
    return request.param


@pytest.fixture(params=["Job", "JobSet"])
def kind(request):
    return request.param


@pytest.fixture(params=["deleted", "suspended"])
def end(request):
    return request.param


class TestJobSet(JobSetScenarios, SlowJobSetScenarios):
    pass


class TestLeaderWorkerSet(LeaderWorkerSetScenarios):
    pass


class TestFailures(FailureScenarios, SlowFailureScenarios):
    pass


class TestStagedStarts(StagedScenarios):
    pass
