import pytest
from playwright.sync_api import expect

from tests.e2e.conftest import cluster, deployed, new_cluster, operator, operator_kubeconfig, sandbox
from tests.support.page import chromium

__all__ = ["cluster", "deployed", "new_cluster", "operator", "operator_kubeconfig", "sandbox"]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """It fails the test if a script throws, or if anything is asked of another host."""
    context, faults = browser.new_context(), []
    page = context.new_page()
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    context.close()
    assert not faults
