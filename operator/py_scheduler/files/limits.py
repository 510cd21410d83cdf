"""How much input is read. Each limit is far above what a snapshot of 150,000 pods needs."""

MAX_BYTES = 4 * 2**30
MAX_DEPTH = 100
# YAML aliases may add this many characters, and ALIAS_FACTOR times the length of the file, up to MAX_BYTES.
ALIAS_ALLOWANCE = 10_000_000
ALIAS_FACTOR = 100

TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
