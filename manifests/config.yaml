apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  # rbac.yaml grants this Lease by name.
  resourceName: py-scheduler
  resourceNamespace: py-scheduler
profiles:
  - schedulerName: py-scheduler
