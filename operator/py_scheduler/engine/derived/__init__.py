"""The groups that follow from a pod's Workload or owner. The operator creates them; `offline` only imagines them."""
