# Kubernetes 1.35's own spelling. Apply it with: py-scheduler convert -f examples/upstream.yaml | kubectl apply -f -
apiVersion: scheduling.k8s.io/v1alpha1
kind: Workload
metadata: {name: search}
spec:
  podGroups:
    - {name: trial, policy: {gang: {minCount: 2}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: search}
spec:
  parallelism: 2
  template:
    spec:
      workloadRef: {name: search, podGroup: trial}
      restartPolicy: Never
      containers: [{name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 100m}}}]
