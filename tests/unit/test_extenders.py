"""What the engine does with extenders' answers."""

from py_scheduler.engine.advice import Advice
from py_scheduler.model.settings import Extender, Settings
from tests.support.scenario import Scenario, leaf, nodes, pod

SETTINGS = Settings(extenders=(Extender(url_prefix="http://127.0.0.1", filter_verb="filter"),))


def allow(scenario, consult, node):
    advice = [Advice(uid=question.pod.uid, allowed=frozenset({node})) for question in consult.questions]
    scenario.scheduler.advise(consult.root, advice)
    [plan] = scenario.decide()
    scenario.scheduler.bind_finished(plan, (), {}, scenario.now)
    return {placement.pod.name: placement.node for placement in plan.placements}


def test_a_member_that_comes_while_the_extender_is_asked_waits_for_its_own_answer():
    scenario = Scenario(SETTINGS).put(nodes(3), leaf(2))
    [first] = scenario.decide()
    assert scenario.put(pod("late", group="job")).decide() == []
    assert allow(scenario, first, "n2") == {"job-0": "n2", "job-1": "n2"}
    [second] = scenario.decide()
    assert allow(scenario, second, "n1") == {"late": "n1"}
