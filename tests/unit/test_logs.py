import json

import pytest

from py_scheduler.controllers.logs import _as_json


@pytest.mark.parametrize("text", ["plain", "two\nlines", "\x1b[2J", "\x7f", "\x9b2J", "\u202eé", "\ud800"])
def test_a_json_line_is_printable_ascii_and_loses_nothing(text):
    line = _as_json({"message": text})
    assert line.isascii()
    assert line.isprintable()
    assert json.loads(line) == {"message": text}


def test_a_value_that_json_lacks_is_still_logged():
    assert json.loads(_as_json({"error": KeyError("a")})) == {"error": "KeyError('a')"}
