"""The nodes as arrays, what is placed on them, and the plugins' view of both."""
