"""The configuration formats, read into one settings record."""
