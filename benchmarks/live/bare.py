"""The ceiling: binds every pending pod to the nodes in turn, deciding nothing and writing nothing else."""

import sys
from pathlib import Path

from py_scheduler.kube.resources import PODS
from py_scheduler.sandbox.client import Client


def main(kubeconfig):
    client = Client(Path(kubeconfig))
    nodes = [node["metadata"]["name"] for node in client.list("Node")]

    async def bind(item):
        index, name = item
        binding = {"metadata": {"name": name}, "target": {"name": nodes[index % len(nodes)]}}
        await client.api.send("POST", PODS.path(client.namespace, name, "binding"), binding)

    client.each(bind, list(enumerate(pod["metadata"]["name"] for pod in client.list("Pod"))))
    client.close()


if __name__ == "__main__":
    main(sys.argv[1])
