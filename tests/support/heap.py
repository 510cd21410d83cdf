"""What objects keep alive."""

import gc

import msgspec


def reachable(roots, without=()):
    """Each object once. Those of the types in `without` are neither returned nor looked into."""
    seen, todo = {}, list(roots)
    while todo:
        found = todo.pop()
        if id(found) not in seen and not issubclass(type(found), without):
            seen[id(found)] = found
            # The collector is shown neither the fields of our records nor keys that are strings.
            todo += msgspec.structs.astuple(found) if issubclass(type(found), msgspec.Struct) else ()
            todo += dict.keys(found) if issubclass(type(found), dict) else ()
            todo += gc.get_referents(found)
    return seen.values()
