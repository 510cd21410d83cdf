import json
import subprocess
import sys

TEXTS = ["plain", "two\nlines", "\x1b[2J", "\x7f", "\x9b2J", "\u202eé", "\ud800"]


def logged(*values):
    """The JSON lines for these values, which are Python expressions. Logging is global, so it gets its own process."""
    program = ["import structlog", "from py_scheduler.controllers import logs", "logs.configure('json', 'info')"]
    program += [f"structlog.get_logger().info('event', value={value})" for value in values]
    done = subprocess.run([sys.executable, "-c", "\n".join(program)], capture_output=True, text=True, check=True)
    return done.stderr.split("\n")[:-1]


def test_a_json_line_is_printable_ascii_and_loses_nothing():
    lines = logged(*map(ascii, TEXTS))
    assert all(line.isascii() and line.isprintable() for line in lines)
    assert [json.loads(line)["value"] for line in lines] == TEXTS


def test_a_value_that_json_lacks_is_still_logged():
    assert [json.loads(line)["value"] for line in logged("KeyError('a')")] == ["KeyError('a')"]
