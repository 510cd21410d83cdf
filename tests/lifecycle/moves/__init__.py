"""The moves, each with its weight in the draw.

A move takes the `World` and a random generator. It returns a line that says what it did, or None if nothing suits it.
"""

from tests.lifecycle.moves import bare, members, nodes, operator, owners, rivals

MOVES = {
    "create": (owners.create, 10),
    "scale-up": (owners.scale_up, 8),
    "scale-down": (owners.scale_down, 5),
    "scale-to-zero": (owners.scale_to_zero, 4),
    "scale-from-zero": (owners.scale_from_zero, 14),
    "suspend": (owners.suspend, 4),
    "resume": (owners.resume, 14),
    "roll": (owners.roll, 6),
    "roll-to-unfit": (owners.roll_to_unfit, 2),
    "roll-from-unfit": (owners.roll_from_unfit, 12),
    "recreate": (owners.recreate, 4),
    "delete": (owners.delete, 3),
    "crash": (members.crash, 6),
    "finish": (members.finish, 8),
    "collect": (members.collect, 4),
    "top-up-bare": (bare.top_up, 4),
    "lose-bare": (bare.lose_one, 2),
    "end-bare": (bare.end, 2),
    "drain": (nodes.drain, 3),
    "uncordon": (nodes.uncordon, 12),
    "lose-node": (nodes.lose, 3),
    "regain-node": (nodes.regain, 10),
    "preempt": (rivals.preempt, 4),
    "take-room": (rivals.take_room, 6),
    "free-room": (rivals.free_room, 12),
    "restart-operator": (operator.restart, 1.5),
    "kill-while-allocating": (operator.kill_while_allocating, 8),
}
