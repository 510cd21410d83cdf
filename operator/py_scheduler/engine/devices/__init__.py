"""Keeps what the engine knows of devices current. `plugins/devices/` chooses among them."""
