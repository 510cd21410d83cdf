"""Immutable typed records, decoded from any API version."""
