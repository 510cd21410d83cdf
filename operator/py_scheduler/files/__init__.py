"""Reading YAML and JSON files as people save them."""

from py_scheduler.files.documents import Document, read

__all__ = ["Document", "read"]
