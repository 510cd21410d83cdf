# Four workers in one NVLink domain. Each has two pairs of GPUs, and a NIC on the PCIe root of each pair.
# Try it in `py-scheduler sandbox --dra`.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: aligned}
spec:
  spec:
    devices:
      requests:
        - {name: gpus-a, exactly: {deviceClassName: gpu.nvidia.com, count: 2}}
        - {name: nic-a, exactly: {deviceClassName: dra.net}}
        - {name: gpus-b, exactly: {deviceClassName: gpu.nvidia.com, count: 2}}
        - {name: nic-b, exactly: {deviceClassName: dra.net}}
      constraints:
        - {requests: [gpus-a, nic-a], matchAttribute: resource.kubernetes.io/pcieRoot}
        - {requests: [gpus-b, nic-b], matchAttribute: resource.kubernetes.io/pcieRoot}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: nvlink
  annotations:
    py-scheduler.io/gang: "true"
    py-scheduler.io/topology: nvidia.com/gpu.clique
spec:
  parallelism: 4
  completions: 4
  completionMode: Indexed
  template:
    spec:
      schedulerName: py-scheduler
      restartPolicy: Never
      resourceClaims:
        - {name: devices, resourceClaimTemplateName: aligned}
      containers:
        - name: trainer
          image: example/trainer
          resources:
            requests: {cpu: "8"}
            claims: [{name: devices}]
