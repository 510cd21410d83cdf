apiVersion: v1
kind: Namespace
metadata:
  name: py-scheduler
  labels:
    app.kubernetes.io/name: py-scheduler
    pod-security.kubernetes.io/enforce: restricted
