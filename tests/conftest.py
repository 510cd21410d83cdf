import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

# Property tests are seeded and never timed. HYPOTHESIS_PROFILE=long searches further, with fresh seeds.
settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=5000, deadline=None, database=None, print_blob=True)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
