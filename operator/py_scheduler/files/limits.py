"""How much input is read. Each limit is far above what a snapshot of 150,000 pods needs."""

import gc
from typing import Any

MAX_BYTES = 4 * 2**30
MAX_DEPTH = 100
# YAML aliases may add this many characters, and ALIAS_FACTOR times the length of the file, up to MAX_BYTES.
ALIAS_ALLOWANCE = 10_000_000
ALIAS_FACTOR = 100

TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_CONTAINERS = {dict, list}


def depth(value: Any) -> int:
    """How many levels of mappings and lists a value has."""
    levels, level = 0, [value]
    while containers := [each for each in level if type(each) in _CONTAINERS]:
        levels, level = levels + 1, gc.get_referents(*containers)  # their items, gathered in C
    return levels
