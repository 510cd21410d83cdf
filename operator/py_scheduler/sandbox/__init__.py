"""A real control plane on loopback with simulated nodes, shared by the `sandbox` command, tests and benchmarks."""
