"""The ceiling: binds every pod with some labels to the nodes in turn, deciding nothing and writing nothing else."""

import sys
from pathlib import Path

from py_scheduler.kube.resources import PODS
from py_scheduler.sandbox.client import Client


def main(kubeconfig, labels):
    client = Client(Path(kubeconfig))
    nodes = [node["metadata"]["name"] for node in client.list("Node")]

    async def bind(item):
        index, (namespace, name) = item
        binding = {"metadata": {"name": name}, "target": {"name": nodes[index % len(nodes)]}}
        await client.api.send("POST", PODS.path(namespace, name, "binding"), binding)

    pods = [pod["metadata"] for pod in client.list("Pod", namespace="", labels=labels)]
    client.each(bind, list(enumerate((pod["namespace"], pod["name"]) for pod in pods)))
    client.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
