kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
# No kubelet reports in for the tests' simulated nodes, so these two would taint them and evict their pods.
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    apiServer:
      extraArgs:
        disable-admission-plugins: TaintNodesByCondition
    controllerManager:
      extraArgs:
        controllers: "*,bootstrapsigner,tokencleaner,-nodelifecycle"
