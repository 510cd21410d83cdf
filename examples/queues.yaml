# Three teams. Each namespace's work goes in the queue that selects its `team` label.
apiVersion: scheduling.py-scheduler.io/v1alpha3
kind: FairQueue
metadata: {name: research}
spec:
  weight: 2
  quotas:
    - {resource: nvidia.com/gpu, guaranteed: "50%", limit: "90%"}
---
apiVersion: scheduling.py-scheduler.io/v1alpha3
kind: FairQueue
metadata: {name: vision}
spec:
  parent: research
  namespaceSelector: {matchLabels: {team: vision}}
  quotas:
    - {resource: nvidia.com/gpu, guaranteed: "25%"}
---
apiVersion: scheduling.py-scheduler.io/v1alpha3
kind: FairQueue
metadata: {name: speech}
spec:
  parent: research
  namespaceSelector: {matchLabels: {team: speech}}
  quotas:
    - {resource: nvidia.com/gpu, guaranteed: "25%"}
---
apiVersion: scheduling.py-scheduler.io/v1alpha3
kind: FairQueue
metadata: {name: serving}
spec:
  namespaceSelector: {matchLabels: {team: serving}}
  minRuntimeSeconds: 3600
  quotas:
    - {resource: nvidia.com/gpu, guaranteed: "25%"}
