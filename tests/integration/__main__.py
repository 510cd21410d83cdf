"""`make integration`. Arguments go to pytest."""

import sys
from pathlib import Path

import pytest

from tests.integration.inputs import NEEDS, problems

if found := problems():
    sys.exit("\n".join([NEEDS, *found]))
sys.exit(pytest.main([str(Path(__file__).with_name("lifecycles.py")), "--verbose", *sys.argv[1:]]))
