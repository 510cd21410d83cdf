# A group written by hand, which pods join by name.
apiVersion: scheduling.py-scheduler.io/v1alpha3
kind: PodGroup
metadata: {name: pair}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: pair}
spec:
  parallelism: 2
  template:
    metadata:
      labels: {py-scheduler.io/pod-group: pair}
    spec:
      schedulerName: py-scheduler
      restartPolicy: Never
      containers: [{name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 100m}}}]
