# Three replicas, of which at least two start together. Without Parallel they would be created one at a time.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
  annotations: {py-scheduler.io/gang: "2"}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  serviceName: store
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec:
      schedulerName: py-scheduler
      containers: [{name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 100m}}}]
