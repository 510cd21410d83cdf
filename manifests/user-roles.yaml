# The first two add our kinds to the built-in roles. None of them may write a status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: py-scheduler-view
  labels:
    app.kubernetes.io/name: py-scheduler
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [scheduling.py-scheduler.io]
    resources: [workloads, podgroups, compositepodgroups]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: py-scheduler-edit
  labels:
    app.kubernetes.io/name: py-scheduler
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [scheduling.py-scheduler.io]
    resources: [workloads, podgroups, compositepodgroups]
    verbs: [create, update, patch, delete, deletecollection]
---
# Everyone may read the FairQueues. No role here lets anyone write them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: py-scheduler-view-queues
  labels: {app.kubernetes.io/name: py-scheduler}
rules:
  - apiGroups: [scheduling.py-scheduler.io]
    resources: [fairqueues]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: py-scheduler-view-queues
  labels: {app.kubernetes.io/name: py-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: py-scheduler-view-queues}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
