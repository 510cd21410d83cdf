"""A cluster that is shared and always changing."""
