"""A Kubernetes scheduler that places trees of pod groups all or nothing."""
