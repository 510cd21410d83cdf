"""The configuration formats, read into one settings record."""

from py_scheduler.config.loader import Loaded, load

__all__ = ["Loaded", "load"]
