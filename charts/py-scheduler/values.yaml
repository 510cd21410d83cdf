# No image is published. Build one from the Dockerfile, push it, and name it here.
image:
  repository: py-scheduler
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicaCount: 2
resources:
  requests: {cpu: 500m, memory: 512Mi}

# A KubeSchedulerConfiguration without its header; see docs/configuration.md. Leader election is always on, and its
# Lease is in the release's namespace.
config:
  profiles:
    - schedulerName: py-scheduler
extraArgs: []

crds:
  # They are upgraded with the release, and an uninstall leaves them and their objects in place.
  install: true

serviceAccount:
  annotations: {}

# Gives the Lease the priority level of kube-scheduler's, so that it doesn't queue behind binds.
flowSchema:
  enabled: true

# With a system priority class, the chart also creates the ResourceQuota that some clusters require for it.
priorityClassName: system-cluster-critical

# No user is fixed, since OpenShift assigns one. Elsewhere the image's own user applies.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {} # if empty, the replicas prefer different nodes

# The first two need the Prometheus Operator's CRDs. The third is a ConfigMap for Grafana's sidecar.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

nameOverride: ""
fullnameOverride: ""
