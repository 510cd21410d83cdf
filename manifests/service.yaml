apiVersion: v1
kind: Service
metadata:
  name: py-scheduler-metrics
  namespace: py-scheduler
  labels: {app.kubernetes.io/name: py-scheduler}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "10260"
spec:
  # Each replica has its own metrics, and those of one that is not ready matter most.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: py-scheduler}
  ports:
    - {name: metrics, port: 10260, targetPort: http}
