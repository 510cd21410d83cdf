# Four pods that are bound together or not at all.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  annotations:
    py-scheduler.io/gang: "true"
    py-scheduler.io/recover-after: "300"  # restart it if it lacks a member for five minutes
spec:
  parallelism: 4
  completions: 4
  completionMode: Indexed
  template:
    spec:
      schedulerName: py-scheduler
      restartPolicy: Never
      containers: [{name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 100m}}}]
