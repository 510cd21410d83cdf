"""The verdicts of selectors. `make conformance` checks those that have one against kube-scheduler."""

import subprocess
import sys

import pytest

from py_scheduler.engine import work
from py_scheduler.engine.devices import cel
from py_scheduler.engine.devices.selection import Selector
from py_scheduler.engine.devices.selector_cost import MOST_TICKS
from py_scheduler.sandbox.devices import GPU_DRIVER, resource_slice
from tests.conformance.selectors import DEVICE, VERDICTS, A
from tests.support.devices import WithDevices, ask, claim, machines, uses
from tests.support.scenario import pod, record


def read(*devices):
    return record(resource_slice(GPU_DRIVER, "n0", devices, nodeName="n0")).devices


@pytest.mark.parametrize(("text", "expected"), VERDICTS.items())
def test_verdict(text, expected):
    selector = Selector(text)
    verdict = selector.verdict(*read(DEVICE))
    assert selector.problem is None
    assert (verdict if isinstance(verdict, bool) else "error") == expected


@pytest.mark.parametrize("text", [f"{A}.model.find('[0-9]+') == '200'", f"{A}.all(k, v, true)", "1 +", ""])
def test_what_the_library_lacks_is_a_problem_and_never_a_verdict(text):
    assert Selector(text).problem


@pytest.mark.parametrize(
    "text",
    [
        f"{A}.slot == 3",
        f"{A}['sl' + 'ot'] == 3",
        f"{A}.exists(key, {A}[key] == 3)",
        f"cel.bind(d, device, d.attributes['{GPU_DRIVER}'].slot == 3)",
        f"device . attributes [ '{GPU_DRIVER}' ] . slot == 3",
    ],
)
def test_devices_that_differ_in_what_a_selector_reads_never_share_a_verdict(text):
    other = DEVICE | {"name": "other", "attributes": DEVICE["attributes"] | {"slot": {"int": 4}}}
    assert list(map(Selector(text).verdict, read(DEVICE, other))) == [True, False]


def test_a_selector_runs_once_for_all_devices_that_agree_in_what_it_reads(monkeypatch):
    runs, run = [], cel.Program.run
    result = WithDevices(machines(50, 8), claim("c", gpu=ask(1, f"{A}.productName.size() > 2")))
    monkeypatch.setattr(cel.Program, "run", lambda *arguments: runs.append(1) or run(*arguments))
    assert result.put(pod("p", **uses("c"))).run().placed and len(runs) == 1


def nested(declare, name=lambda level: f"v{level}"):
    """A list of ten lists of ten lists and so on, which is compared with itself. The API server accepts it."""
    text = f"{name(9)} == {name(9)}"
    for level in reversed(range(9)):
        text = declare(name(level + 1), f"[{', '.join([name(level)] * 10)}]", text)
    return f"cel.bind({name(0)}, [1], {text})"


BOMBS = {
    "variables": nested("cel.bind({}, {}, {})".format),
    "one variable": nested("cel.bind({}, {}, {})".format, lambda level: "device"),
    "brackets and comments": nested("cel.bind( // it's\n({}), {}, {})".format),
    "macros": nested("[{1}].all({0}, {2})".format),
    "a raw string": "r'\\' != '' && " + nested("cel.bind({}, {}, {})".format) + " && 'a' != ''",
}


@pytest.mark.parametrize("text", BOMBS.values(), ids=BOMBS)
def test_a_selector_whose_values_would_grow_without_end_is_never_run(text):
    assert "too large" in Selector(text).problem


def test_many_variables_and_loops_are_fine_where_they_only_test_values():
    tests = " && ".join(f"a.slot != {n} && [1, 2].all(x, x != a.slot) && has(c.memory)" for n in range(4, 7))
    assert (
        Selector(f"cel.bind(a, {A}, cel.bind(c, device.capacity['{GPU_DRIVER}'], {tests}))").verdict(*read(DEVICE))
        is True
    )


@pytest.mark.parametrize("call", ["device.driver.matches({})", "matches // why not\n(device.driver, {})"])
def test_a_costly_regular_expression_fails_and_is_paid_for(call):
    selector = Selector(" || ".join([call.format(r"'(\\' + 'pL{30}){9}'")] * 50))
    with work.allowance() as meter:
        assert selector.verdict(*read(DEVICE)) == "it takes too long to run"
    assert MOST_TICKS < meter.spent < 2 * MOST_TICKS


def test_a_selector_that_builds_long_strings_ends_the_step():
    selector = Selector("'aaaaaaaaaa'" + ".replace('a', 'aaaaaaaaaa')" * 6 + ".size() > 0")
    with pytest.raises(work.Overrun), work.allowance(MOST_TICKS / 2):
        selector.verdict(*read(DEVICE))


WITHOUT_THE_LIBRARY = """
import sys
from tests.support.scenario import node, pod, schedule
from tests.support.devices import WithDevices, claim, machine, uses
assert schedule(node("n", gpu=1), pod("p", gpu=1)).placed and "cel_expr_python" not in sys.modules
sys.modules["cel_expr_python"] = None
print(WithDevices(machine("n"), claim("c", gpu=1), pod("p", **uses("c"))).run().reasons["p"])
"""


def test_the_library_is_loaded_only_for_a_selector_and_a_pod_says_if_it_is_missing():
    done = subprocess.run([sys.executable, "-c", WITHOUT_THE_LIBRARY], capture_output=True, text=True, check=True)
    assert "cel-expr-python, which runs selectors, is not installed" in done.stdout
