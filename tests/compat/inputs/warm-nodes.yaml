# Three pods for the example plugin, of which one is left with only a node that is too hot.
kind: List
items:
  - &node
    apiVersion: v1
    kind: Node
    metadata: {name: at-60, labels: {example.com/degrees: "60"}}
    status: {capacity: {cpu: 1, memory: 1Gi, pods: 1}}
  - {<<: *node, metadata: {name: at-7, labels: {example.com/degrees: "7"}}}
  - {<<: *node, metadata: {name: at-75, labels: {example.com/degrees: "75"}}}
  - &pod {apiVersion: v1, kind: Pod, metadata: {name: p0}, spec: {containers: [{name: main}]}}
  - {<<: *pod, metadata: {name: p1}}
  - {<<: *pod, metadata: {name: p2}}
