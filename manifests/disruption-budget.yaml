apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: py-scheduler
  namespace: py-scheduler
  labels: {app.kubernetes.io/name: py-scheduler}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: py-scheduler}
