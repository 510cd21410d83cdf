"""Decides which waiting roots a change could help, from what changed and where."""
