"""Writes the allocations of a plan, and takes back those of pods that stay unbound."""
