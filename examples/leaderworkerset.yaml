# Two independent gangs of a leader and two workers. It needs LeaderWorkerSet to be installed.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: llm
  annotations:
    py-scheduler.io/preferred-topology: kubernetes.io/hostname
    py-scheduler.io/recover-after: "300"  # restart a gang that lacks a member for five minutes
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 3
    workerTemplate:
      spec:
        schedulerName: py-scheduler
        containers: [{name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 100m}}}]
