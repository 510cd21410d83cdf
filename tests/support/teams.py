"""FairQueues and their teams' work, as manifests; and what the queues get.

Unless told otherwise, a queue selects the namespace of its name.
"""

from collections import Counter

from py_scheduler.model import keys
from py_scheduler.model.fair_queues import Key
from py_scheduler.model.settings import FairShareSettings
from tests.support.scenario import GPU, group, pod

MODEL = FairShareSettings().model_label


def quota(guaranteed=None, limit=None, *, resource=GPU, model=None):
    fields = {"resource": resource, "model": model, "guaranteed": guaranteed, "limit": limit}
    return {name: value for name, value in fields.items() if value is not None}


def fair_queue(name, guaranteed=None, limit=None, *, quotas=(), **spec):
    own = [quota(guaranteed, limit)] if (guaranteed, limit) != (None, None) else []
    selector = {"matchLabels": {"kubernetes.io/metadata.name": name}}
    spec = {"namespaceSelector": selector, "quotas": [*own, *quotas], **spec}
    spec = {field: value for field, value in spec.items() if value is not None}
    return {"apiVersion": keys.API_VERSION, "kind": "FairQueue", "metadata": {"name": name}, "spec": spec}


def lone(team, count, prefix=None, gpu=1, cpu=0, **fields):
    return [pod(f"{prefix or team}-{index}", namespace=team, cpu=cpu, gpu=gpu, **fields) for index in range(count)]


def gang(team, name, need, pods=None, *, whole=False, topology=None, **fields):
    made = group(name, need, whole=whole, topology=topology)
    made["metadata"]["namespace"] = team
    return [made, *lone(team, pods or need, name, group=name, **fields)]


def use(result):
    """The GPUs of each namespace's running pods."""
    pods = (each for each in result.world.pods.values() if each.node)
    return dict(sum((Counter({each.namespace: each.shape.requests.get(GPU, 0)}) for each in pods), Counter()))


def picture(result, name):
    return next(each for each in result.scheduler.policy.pictures() if each.queue.ref.name == name)


def entitled(result, name, model=""):
    return picture(result, name).shares[Key(GPU, model)].entitled


def remove(result, team, *names):
    for name in names:
        result.world.delete("Pod", f"Pod/{team}/{name}")
    return result
