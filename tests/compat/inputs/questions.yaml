# Pods to lay over the snapshot, so that every part of each command's JSON has something in it.
apiVersion: v1
kind: Pod
metadata: {name: fits}
spec: {schedulerName: py-scheduler, containers: [{name: main}]}
---
apiVersion: v1
kind: Node
metadata: {name: taken, labels: {pool: taken}}
status: {capacity: {cpu: 1, memory: 1Gi, pods: 1}}
---
apiVersion: v1
kind: Pod
metadata: {name: evicted}
spec: {schedulerName: py-scheduler, nodeName: taken, containers: [{name: main}]}
---
apiVersion: v1
kind: Pod
metadata: {name: evicts}
spec: {schedulerName: py-scheduler, priorityClassName: high, nodeSelector: {pool: taken}, containers: [{name: main}]}
---
apiVersion: v1
kind: Pod
metadata: {name: behind}
spec:
  schedulerName: py-scheduler
  nodeSelector: {pool: reserved}
  containers: [{name: main, resources: {requests: {cpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: misspelt, labels: {py-scheduler.io/pod-group: lefft}}
spec: {schedulerName: py-scheduler, containers: [{name: main}]}
