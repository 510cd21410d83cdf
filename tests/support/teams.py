"""FairQueues and their teams' work, as manifests. Unless told otherwise, a queue selects the namespace of its name."""

from py_scheduler.model import keys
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


def lone(team, count, prefix=None, gpu=1, **fields):
    return [pod(f"{prefix or team}-{index}", namespace=team, cpu=0, gpu=gpu, **fields) for index in range(count)]


def gang(team, name, need, pods=None, *, whole=False, topology=None, **fields):
    made = group(name, need, whole=whole, topology=topology)
    made["metadata"]["namespace"] = team
    return [made, *lone(team, pods or need, name, group=name, **fields)]
