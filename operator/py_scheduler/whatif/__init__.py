"""Answers questions about a cluster or a set of files with the real engine. Nothing here writes to a cluster."""
