"""Sharing a cluster between FairQueues. `fair_share` is the policy, and the rest is what it reads."""
