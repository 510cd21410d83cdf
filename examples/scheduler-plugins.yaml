# The PodGroup that Kubeflow, MPI, Ray and Spark operators create. It needs the CRD of scheduler-plugins.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: mpi}
spec: {minMember: 3}
---
apiVersion: batch/v1
kind: Job
metadata: {name: mpi}
spec:
  parallelism: 3
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: mpi}
    spec:
      schedulerName: py-scheduler
      restartPolicy: Never
      containers: [{name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 100m}}}]
