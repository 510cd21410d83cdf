"""Seeded moves on running workloads, with the real controllers, judged by an observer that sees only the API server.

To add a move, write a function in `moves/` and list it in `moves.MOVES`. To add an invariant, write a function in
`observer/` and list it in `observer.ALWAYS` or `observer.AT_REST`.
"""
