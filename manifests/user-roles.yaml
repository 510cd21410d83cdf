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
---
# For those who may see everything that scheduling depends on: all of `explain`, `simulate`, `nodes`, `snapshot` and `ui`.
# Nothing binds it. It shows every pod's spec, env values included.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: py-scheduler-reader
  labels: {app.kubernetes.io/name: py-scheduler}
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [apps, batch, jobset.x-k8s.io, leaderworkerset.x-k8s.io]
    resources: [replicasets, statefulsets, deployments, jobs, cronjobs, jobsets, leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [policy, node.k8s.io]
    resources: [poddisruptionbudgets, runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, devicetaintrules, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [scheduling.py-scheduler.io, scheduling.k8s.io, scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.run.ai]
    resources: [workloads, podgroups, compositepodgroups, fairqueues, priorityclasses]
    verbs: [list, watch]
