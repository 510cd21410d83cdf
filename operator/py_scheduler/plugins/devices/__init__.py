"""Chooses devices for the DynamicResources plugin."""
