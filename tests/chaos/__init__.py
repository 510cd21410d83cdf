"""Seeded workloads under faults, judged by an observer that sees only the API server."""
