"""What the page's server refuses. tests/ui has the rest, in a browser."""

import http.client
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

from py_scheduler.ui.pages import MOST_PASTED_BYTES
from tests.support.commands import run
from tests.support.page import served

DEMO = Path(__file__).parents[2] / "examples" / "demo"


@pytest.fixture(scope="module")
def ask():
    with served("-f", DEMO) as url:

        def request(path="/", manifest=None, **headers):
            connection = http.client.HTTPConnection(urlsplit(url).netloc)
            form = {"Content-Type": "application/x-www-form-urlencoded"}
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            body = None if manifest is None else urlencode({"manifest": manifest})
            connection.request("POST" if body else "GET", path, body, form | headers)
            with connection.getresponse() as response:
                return response.status

        yield request


def test_a_foreign_host_or_origin_is_refused(ask):
    assert [ask(Host=host) for host in ("localhost:9", "[::1]", "127.0.0.1.example.com", "example.com", "a:b")] == [
        200,
        200,
        403,
        403,
        403,
    ]
    assert ask("/what-if", "a: b", Origin="http://example.com") == ask("/what-if", "a: b", Origin="null") == 403
    assert ask(Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="image") == 403
    assert ask(Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 200


def test_what_is_pasted_is_limited(ask):
    assert ask("/what-if", "a" * (MOST_PASTED_BYTES + 1)) == ask("/what-if", "\n" * 2 * MOST_PASTED_BYTES) == 413
    assert ask("/what-if", "a: b") == 303


def test_odd_urls_give_a_page(ask):
    assert [ask(path) for path in ("/waiting?start=-1", "/waiting?start=999", "/?start=x&zone=none")] == [200] * 3
    assert [ask(path) for path in ("/work/a/Node/b", "/what-if/unknown", "/static/../pages.py")] == [404] * 3


def test_it_is_served_only_on_loopback():
    assert "only on loopback" in run("ui", "--address=:1234", "-f", DEMO, status=2).stderr
