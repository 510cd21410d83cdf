"""`make integration`. Arguments go to pytest."""

import sys
from pathlib import Path

import pytest

from tests.integration.inputs import NEEDS, problems

if found := problems():
    sys.exit("\n".join([NEEDS, *found]))
files = [str(Path(__file__).with_name(name)) for name in ("lifecycles.py", "kueue.py")]
sys.exit(pytest.main([*files, "--verbose", *sys.argv[1:]]))
