"""What `convert` prints is accepted by a server that refuses the upstream spelling."""

import pytest
from click.testing import CliRunner

from py_scheduler.cli.main import main
from py_scheduler.model import keys

UPSTREAM = """
apiVersion: scheduling.k8s.io/v1alpha1
kind: Workload
metadata: {name: sweep}
spec:
  podGroups: [{name: workers, policy: {gang: {minCount: 3}}}]
---
apiVersion: scheduling.k8s.io/v1alpha2
kind: PodGroup
metadata: {name: old}
spec:
  podGroupTemplateRef: {workload: {workloadName: sweep, podGroupTemplateName: workers}}
  schedulingPolicy: {gang: {minCount: 3}}
  disruptionMode: PodGroup
---
apiVersion: scheduling.k8s.io/v1alpha3
kind: CompositePodGroup
metadata: {name: root}
spec:
  schedulingPolicy: {gang: {minGroupCount: 2}}
---
apiVersion: v1
kind: Pod
metadata: {name: member}
spec:
  workloadRef: {name: sweep, podGroup: workers, podGroupReplicaKey: "1e3"}
  containers: [{name: main, image: trainer}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  suspend: true
  template:
    spec:
      schedulingGroup: {podGroupName: old}
      restartPolicy: Never
      containers: [{name: main, image: trainer}]
"""


@pytest.mark.anywhere
def test_converted_manifests_apply(cluster):
    assert cluster.kubectl("apply", "--dry-run=server", "-f", "-", stdin=UPSTREAM, check=False).returncode != 0
    cluster.kubectl("apply", "-f", "-", stdin=CliRunner().invoke(main, ["convert", "-f", "-"], input=UPSTREAM).stdout)

    assert cluster.get("Pod", "member")["metadata"]["labels"][keys.REPLICA_KEY] == "1e3"
    assert cluster.get("Job", "job")["spec"]["template"]["metadata"]["labels"][keys.POD_GROUP] == "old"
    assert cluster.get("PodGroup", "old")["spec"]["disruptionMode"] == {"all": {}}
