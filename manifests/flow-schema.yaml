# Gives our Lease the priority level of kube-scheduler's, so that a renewal doesn't queue behind our own binds.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: py-scheduler-lease
  labels: {app.kubernetes.io/name: py-scheduler}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: py-scheduler, namespace: py-scheduler}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [py-scheduler]
          verbs: [get, create, update]
