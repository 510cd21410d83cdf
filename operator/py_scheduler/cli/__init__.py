"""The subcommands and their rendering."""
