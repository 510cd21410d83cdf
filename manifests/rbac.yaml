apiVersion: v1
kind: ServiceAccount
metadata:
  name: py-scheduler
  namespace: py-scheduler
  labels: {app.kubernetes.io/name: py-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: py-scheduler
  labels: {app.kubernetes.io/name: py-scheduler}
rules:
  # What placement depends on.
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses, workloads, podgroups, compositepodgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.run.ai]
    resources: [podgroups]
    verbs: [list, watch]

  # The owners of pods.
  - apiGroups: [apps]
    resources: [replicasets, statefulsets, deployments]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]

  # Binding, preemption, rollback, scale-in annotations, and saying why a pod waits.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status, persistentvolumes, persistentvolumeclaims]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]

  # Scaling a Deployment's outdated ReplicaSet down by its unbound pods, when they block its gang. Without this rule
  # such a rollout waits, and the Deployment gets an event that says so.
  - apiGroups: [apps]
    resources: [replicasets/scale]
    verbs: [patch]

  # Suspending and resuming a Job or JobSet in order to evict it, which costs it no backoffLimit. Without these rules
  # its pods are deleted, which may fail it.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, patch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, patch]

  # Allocating devices. Without all of these rules, pods that need devices wait and say so. We create and delete only
  # the claims for extended resources. From Kubernetes 1.36, `binding` is checked on writes of an allocation.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, devicetaintrules, resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [update, patch]

  # Seeing whether anything could refuse a bind. Without this rule every gang's binds are first sent as dry runs.
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - validatingwebhookconfigurations
      - mutatingwebhookconfigurations
      - validatingadmissionpolicies
      - mutatingadmissionpolicies
    verbs: [list, watch]

  # Our own kinds.
  - apiGroups: [scheduling.py-scheduler.io]
    resources: [workloads, podgroups, compositepodgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.py-scheduler.io]
    resources: [podgroups, compositepodgroups]
    verbs: [create, patch, delete]
  - apiGroups: [scheduling.py-scheduler.io]
    resources: [podgroups/status, compositepodgroups/status, fairqueues/status]
    verbs: [patch]
  # `patch` is for the finalizer that keeps a deleted queue until its running work has ended.
  - apiGroups: [scheduling.py-scheduler.io]
    resources: [fairqueues]
    verbs: [list, watch, patch]

  # Noticing when an optional kind, such as JobSet, is installed.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]

  # Installing and upgrading our CRDs. RBAC can't limit `create` by name. If you apply crds/ yourself, you may drop
  # that rule, and `update` and `patch` from the next.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - workloads.scheduling.py-scheduler.io
      - podgroups.scheduling.py-scheduler.io
      - compositepodgroups.scheduling.py-scheduler.io
      - fairqueues.scheduling.py-scheduler.io
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: py-scheduler
  labels: {app.kubernetes.io/name: py-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: py-scheduler}
subjects:
  - {kind: ServiceAccount, name: py-scheduler, namespace: py-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: py-scheduler-lease
  namespace: py-scheduler
  labels: {app.kubernetes.io/name: py-scheduler}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [py-scheduler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: py-scheduler-lease
  namespace: py-scheduler
  labels: {app.kubernetes.io/name: py-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: py-scheduler-lease}
subjects:
  - {kind: ServiceAccount, name: py-scheduler, namespace: py-scheduler}
