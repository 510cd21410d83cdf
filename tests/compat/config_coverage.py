"""Fails unless inputs/config-* use every key, value and plugin name that the release knows.

Only the release runs this, so it may rely on how the release reads a configuration.
"""

import sys

from py_scheduler.config import catalog, load, policy
from py_scheduler.files.fields import Field
from tests.compat import INPUTS

known, used = set(), set()
only, choice, text = Field.only, Field.choice, Field.text


def parent(field):
    return next((step for step in reversed(field.path) if isinstance(step, str)), "the top")


def recording_only(field, *names):
    known.update(f"{name} in {parent(field)}" for name in names)
    used.update(f"{name} in {parent(field)}" for name in field.mapping())
    return only(field, *names)


def recording_choice(field, choices, default=None):
    known.update(choices)
    return choice(field, choices, default)


def recording_text(field, default=None):
    used.add(field.value if isinstance(field.value, str) else None)
    return text(field, default)


Field.only, Field.choice, Field.text = recording_only, recording_choice, recording_text
known.update(catalog.NAMES, policy.PREDICATES, policy.PRIORITIES, policy.INERT_PRIORITIES)
for path in INPUTS.glob("config-*"):
    load(str(path))
if known - used:
    sys.exit(f"no file in {INPUTS} uses: {', '.join(sorted(known - used))}")
