"""Checks that what worked with the released commit works with this checkout.

A *fact* is one line that a user may rely on, such as `run has --config`. The checkout must have every fact that the
release has. `released/` holds the release's facts and what it stored, so that `make test` needs no history.
"""

from pathlib import Path

RELEASE = "cbc5f5f"
ROOT = Path(__file__).parents[2]
INPUTS = Path(__file__).parent / "inputs"
RELEASED = Path(__file__).parent / "released"
