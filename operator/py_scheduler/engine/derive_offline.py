"""Derives groups with no operator and no cluster."""

import msgspec

from py_scheduler.engine.derived.wanted import Note, Source, Wanted
from py_scheduler.engine.groups.review import review
from py_scheduler.engine.world import World
from py_scheduler.model.groups import decode_group


def derive_offline(world: World) -> list[tuple[Source, Note]]:
    """Creates and updates derived groups in the world as the operator would, and returns what its events would say."""
    notes: list[tuple[Source, Note]] = []
    for root in sorted(world.forest.derived.asked):
        for group in review(world.forest, root).outdated:
            world.delete(group.ref.kind, group.uid)
        found = review(world.forest, root)
        for group, want in found.resized:
            world.put(msgspec.structs.replace(group, minimum=want.minimum or 1))
        for want in found.missing:
            _put(world, want)
        notes += [(found.source, note) for note in found.notes if found.source]
    return list(dict.fromkeys(notes))


def _put(world: World, want: Wanted) -> None:
    manifest = want.manifest()
    manifest["metadata"]["uid"] = "/".join(want.ref)
    world.put(decode_group(want.kind, msgspec.json.encode(manifest)))
