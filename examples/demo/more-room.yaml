# A simulated node. In the sandbox a Node is created with its status.
apiVersion: v1
kind: Node
metadata:
  name: node-6
  labels:
    kubernetes.io/hostname: node-6
    topology.kubernetes.io/zone: zone-a
    topology.kubernetes.io/rack: zone-a-rack-0
status:
  capacity: {cpu: 32, memory: 256Gi, pods: 110, nvidia.com/gpu: 8}
