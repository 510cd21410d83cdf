# Some clusters, GKE among them, admit pods of a system priority class only to a namespace with a quota for that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: py-scheduler
  namespace: py-scheduler
  labels: {app.kubernetes.io/name: py-scheduler}
spec:
  hard: {pods: "20"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
