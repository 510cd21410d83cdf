"""The objects of Dynamic Resource Allocation, and what we derive from them."""
