"""The order in which a workload should give up its accelerator pods."""
