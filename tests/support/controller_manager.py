"""Holding up the sandbox's kube-controller-manager, to keep a step that it would finish at once in the middle."""

import signal
from contextlib import contextmanager

CONTROLLER_MANAGER = "kube-controller-manager"


@contextmanager
def controller_manager_stopped(sandbox):
    process = sandbox.components[CONTROLLER_MANAGER].popen
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)
