"""`py-scheduler ui` as a real process, and a real browser."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

from py_scheduler.sandbox.processes import free_port


@contextmanager
def served(*flags, port=None, command=(sys.executable, "-m", "py_scheduler")):
    """Gives the page's URL, once it answers."""
    address = f"127.0.0.1:{port or free_port()}"
    process = subprocess.Popen(
        [*command, "ui", f"--address={address}", *map(str, flags)], stdout=subprocess.PIPE, text=True
    )
    try:
        assert address in process.stdout.readline()
        yield f"http://{address}"
    finally:
        process.terminate()
        status = process.wait(20)
        process.stdout.close()
    assert status == 0


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    assert program, "this needs chromium on PATH, such as Debian's"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])
        try:
            yield browser
        finally:
            browser.close()
