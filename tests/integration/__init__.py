"""Lifecycles under the real JobSet and LeaderWorkerSet controllers. No file is named test_*, so `pytest` finds none."""
