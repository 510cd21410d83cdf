# One driver and two Jobs of two workers, all or nothing. It needs JobSet to be installed.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pretrain
  annotations:
    py-scheduler.io/preferred-topology: topology.kubernetes.io/zone
    py-scheduler.io/recover-after: "300"  # restart a gang that lacks a member for five minutes
spec:
  replicatedJobs:
    - name: driver
      replicas: 1
      template:
        spec:
          parallelism: 1
          completions: 1
          template:
            spec:
              schedulerName: py-scheduler
              restartPolicy: Never
              containers: [{name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 100m}}}]
    - name: workers
      replicas: 2
      template:
        spec:
          parallelism: 2
          completions: 2
          template:
            spec:
              schedulerName: py-scheduler
              restartPolicy: Never
              containers: [{name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 100m}}}]
