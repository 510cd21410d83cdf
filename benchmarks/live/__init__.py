"""py-scheduler against the real kube-scheduler, each on a fresh control plane with no controller manager."""
