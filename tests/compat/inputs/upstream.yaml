# For `convert`.
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: workers}
spec: {schedulingPolicy: {gang: {minCount: 2}}}
---
apiVersion: v1
kind: Pod
metadata: {name: member}
spec: {schedulingGroup: {podGroupName: workers}, containers: [{name: main}]}
---
apiVersion: v1
kind: Pod
metadata: {name: replica}
spec: {workloadRef: {name: model, podGroup: serve, podGroupReplicaKey: a.b}, containers: [{name: main}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  scheduling: {schedulingPolicy: {gang: {}}, schedulingConstraints: {topology: [{key: rack}]}}
  template: {spec: {containers: [{name: main}]}}
