"""Child processes and a scratch directory that never outlive us."""

import errno
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from py_scheduler.model.errors import Failure


def free_port() -> int:
    """A free loopback port below those given to outgoing connections, so that it stays free over a restart."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    continue
                raise Failure(f"cannot listen on loopback: {error}") from error
        return port


@dataclass(frozen=True)
class Process:
    name: str
    popen: subprocess.Popen[bytes]
    log: Path  # its output and errors

    @property
    def pid(self) -> int:
        return self.popen.pid

    def check(self) -> None:
        """Fail, with the end of its log, if the process has exited."""
        if (status := self.popen.poll()) is not None:
            last = " | ".join(self.log.read_text(errors="replace").strip().splitlines()[-3:])
            raise Failure(f"{self.name} exited with status {status}: {last[-600:]}")

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()


class Processes:
    """All children join the process group of a reaper. That also keeps a terminal's Ctrl-C from reaching them."""

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="py-scheduler-sandbox-"))
        self._children: list[Process] = []
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py"), self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def start(self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Process:
        log = self.directory / f"{name}-{len(self._children)}.log"
        with log.open("wb") as output:
            try:
                popen = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=env,
                    process_group=self._reaper.pid,
                )
            except OSError as error:
                raise Failure(f"cannot start {name}: {error}") from error
        self._children.append(Process(name, popen, log))
        return self._children[-1]

    def close(self) -> None:
        os.killpg(self._reaper.pid, signal.SIGKILL)
        self._reaper.communicate()
        for child in self._children:
            child.kill()
        shutil.rmtree(self.directory, ignore_errors=True)
