# Two Jobs that start together. The operator creates their groups from the templates.
apiVersion: scheduling.py-scheduler.io/v1alpha3
kind: Workload
metadata: {name: serving}
spec:
  compositePodGroupTemplates:
    - name: model
      schedulingPolicy: {gang: {minGroupCount: 2}}
      podGroupTemplates:
        - {name: prefill, schedulingPolicy: {gang: {minCount: 2}}}
        - {name: decode, schedulingPolicy: {gang: {minCount: 3}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: prefill}
spec:
  parallelism: 2
  template:
    metadata:
      labels: {py-scheduler.io/workload: serving, py-scheduler.io/template: prefill}
    spec:
      schedulerName: py-scheduler
      restartPolicy: Never
      containers: [{name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 100m}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: decode}
spec:
  parallelism: 3
  template:
    metadata:
      labels: {py-scheduler.io/workload: serving, py-scheduler.io/template: decode}
    spec:
      schedulerName: py-scheduler
      restartPolicy: Never
      containers: [{name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 100m}}}]
