"""A real local control plane with simulated nodes."""
