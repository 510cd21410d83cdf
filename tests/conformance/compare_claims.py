"""Runs pods with claims through both schedulers. Each keeps the devices that kube-scheduler gives it."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.world import World
from py_scheduler.kube.claims import CLAIMS
from py_scheduler.model.settings import Settings
from py_scheduler.plugins.registry import build_rules
from py_scheduler.sandbox.control_plane import Sandbox
from py_scheduler.sandbox.devices import GPU_DRIVER, device_class, resource_slice
from py_scheduler.sandbox.nodes import node
from tests.conformance.claims import NAMESPACE, Generator
from tests.conformance.reference import kube_scheduler
from tests.conformance.selectors import DEVICE, VERDICTS
from tests.support.cluster import pod
from tests.support.devices import ask, claim, uses
from tests.support.scenario import record

NAME = "default-scheduler"
PROFILES = [{"schedulerName": NAME}]


@dataclass
class ClaimTally:
    cases: int = 0
    wrong: list = field(default_factory=list)
    told_apart: Counter = field(default_factory=Counter)  # by feature: the cases in which some nodes fit and some not
    placed: int = 0


@contextmanager
def control_plane(gates):
    with Sandbox(controller_manager=False, kubelet=False, device_gates=gates) as sandbox:
        labels = {"resource.kubernetes.io/admin-access": "true"}
        sandbox.client.create({"kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}})
        sandbox.client.namespace = NAMESPACE
        yield sandbox


def compare(sandbox, seed, cases, gates, tally):
    client, generator = sandbox.client, Generator(seed, gates)
    (rules,), world = build_rules(Settings()).values(), World(frozenset([NAME]))
    made = client.create_all(generator.cluster())
    for each in made:
        world.put(record(each))
    with kube_scheduler(sandbox, PROFILES) as reference:
        for index in range(cases):
            claims, manifest = generator.pod(name := f"pod-{seed}-{index}")
            for each in (*client.create_all(claims), created := client.create(manifest)):
                world.put(record(each))
            ours, nodes = world.pods[created["metadata"]["uid"]], Nodes(world.cluster)
            feasible, answer = set(nodes.where(rules.feasible(ours, nodes)).names), reference.answer(NAMESPACE, name)
            tally.cases += 1
            tally.told_apart.update(generator.features if 0 < len(feasible) < len(nodes) else ())
            if feasible != answer.feasible or answer.error:
                tally.wrong.append(
                    f"seed {seed}, {name}: feasible for us {sorted(feasible)}, for kube-scheduler "
                    f"{sorted(answer.feasible)} ({answer.why}): {[each['spec'] for each in claims]}"
                )
            if answer.node:
                tally.placed += 1
                world.put(bound := record(client.get("Pod", name)))
                names = [each.resource_claim_name for each in bound.claims]
                generator.shared += names if "admin access" not in generator.features else ()
                for each in filter(None, (*names, bound.extended_claim)):
                    world.put(record(client.get(CLAIMS, each)))
            else:
                client.delete("Pod", name, force=True)
                world.delete("Pod", ours.uid)
    _remove(client, made)


def wrong_verdicts(sandbox):
    """The selectors of which kube-scheduler says other than the table that our own tests go by."""
    client = sandbox.client
    supply = [node("only"), device_class("any"), resource_slice(GPU_DRIVER, "only", [DEVICE], nodeName="only")]
    made, wrong = client.create_all(supply), []
    with kube_scheduler(sandbox, PROFILES) as reference:
        for index, (text, expected) in enumerate(VERDICTS.items()):
            client.create(
                claim(name := f"asks-{index}", namespace=NAMESPACE, it=ask(1, text, of="any", adminAccess=True))
            )
            client.create(pod(name, cpu=0, schedulerName=NAME, **uses(name)))
            answer = reference.answer(NAMESPACE, name)
            if (verdict := "error" if answer.error else answer.node is not None) != expected:
                wrong.append(f"kube-scheduler says {verdict} of {text} ({answer.why})")
    _remove(client, made)
    return wrong


def _remove(client, made):
    """No controller runs, so the finalizers of claims are removed here."""
    client.run(client.api.delete(client.resource("Pod").path(NAMESPACE), options={"gracePeriodSeconds": 0}))
    paths = [CLAIMS.path(NAMESPACE, each["metadata"]["name"]) for each in client.list(CLAIMS)]
    client.each(lambda path: client.api.patch(path, {"metadata": {"finalizers": None}}), paths)
    for resource in {CLAIMS, *(client.resource(each["kind"], each["apiVersion"]) for each in made)}:
        client.run(client.api.delete(resource.path(NAMESPACE)))
