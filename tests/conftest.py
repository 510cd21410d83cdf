import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")
collect_ignore = ["ui"]  # it needs a browser, and `make test-ui` names it

# Property tests are seeded and never timed. HYPOTHESIS_PROFILE=long searches further, with fresh seeds.
settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=5000, deadline=None, database=None, print_blob=True)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_addoption(parser):
    parser.addoption(
        "--deployed",
        metavar="KUBECONFIG",
        help="run the tests marked `anywhere` against the scheduler deployed in this throwaway cluster",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("deployed"):
        config.hook.pytest_deselected(items=[item for item in items if not item.get_closest_marker("anywhere")])
        items[:] = [item for item in items if item.get_closest_marker("anywhere")]
