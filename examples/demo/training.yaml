# Two levels: the workers and the servers start together or not at all, in one zone.
apiVersion: scheduling.py-scheduler.io/v1alpha3
kind: CompositePodGroup
metadata: {name: training}
spec:
  schedulingPolicy: {gang: {minGroupCount: 2}}
  schedulingConstraints:
    topology: [{key: topology.kubernetes.io/zone}]
---
apiVersion: scheduling.py-scheduler.io/v1alpha3
kind: PodGroup
metadata: {name: workers}
spec:
  parentCompositePodGroupName: training
  schedulingPolicy: {gang: {minCount: 4}}
---
apiVersion: scheduling.py-scheduler.io/v1alpha3
kind: PodGroup
metadata: {name: servers}
spec:
  parentCompositePodGroupName: training
  schedulingPolicy: {gang: {minCount: 2}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: worker}
spec:
  replicas: 4
  podManagementPolicy: Parallel
  selector:
    matchLabels: {py-scheduler.io/pod-group: workers}
  template:
    metadata:
      labels: {py-scheduler.io/pod-group: workers}
    spec:
      schedulerName: py-scheduler
      containers:
        - name: main
          image: example/trainer
          resources:
            requests: {cpu: 8}
            limits: {nvidia.com/gpu: 8}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: server}
spec:
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {py-scheduler.io/pod-group: servers}
  template:
    metadata:
      labels: {py-scheduler.io/pod-group: servers}
    spec:
      schedulerName: py-scheduler
      containers:
        - name: main
          image: example/parameter-server
          resources:
            requests: {cpu: 4}
