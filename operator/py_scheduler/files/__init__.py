"""Reading YAML and JSON files as people save them."""
