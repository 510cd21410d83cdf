"""The release and this checkout, as programs to run."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.compat import RELEASE, ROOT

SOURCE = ROOT / "build" / f"released-{RELEASE}"


@dataclass
class Program:
    python: Path
    path: list  # its PYTHONPATH

    @property
    def env(self):
        return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, self.path))}

    def run(self, module, *arguments):
        """What the module printed."""
        done = subprocess.run([self.python, "-m", module, *arguments], cwd=ROOT, env=self.env, stdout=subprocess.PIPE)
        assert done.returncode == 0, f"{self.python} -m {module} failed"
        return done.stdout.decode()

    def offline_facts(self, snapshot, plugin, scratch):
        """Installs the example plugin, from its source in `plugin`, into a scratch directory."""
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-index"]
        subprocess.run([*pip, "--no-deps", "--no-build-isolation", "--target", scratch, plugin], check=True)
        with_plugin = Program(self.python, [*self.path, scratch])
        return with_plugin.run("tests.compat.offline", snapshot, plugin / "config.yaml").splitlines()


CHECKOUT = Program(Path(sys.executable), [ROOT / "operator"])


def install_release():
    """From git's history, with the versions of the libraries that it was released with. Later runs reuse it."""
    venv = SOURCE / ".venv"
    if not (venv / ".ready").exists():
        shutil.rmtree(SOURCE, ignore_errors=True)
        SOURCE.mkdir(parents=True)
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x"], input=archive, cwd=SOURCE, check=True)
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        pip = [venv / "bin/pip", "install", "--quiet", "--constraint", "constraints.txt", "."]
        subprocess.run(pip, cwd=SOURCE, check=True)
        (venv / ".ready").touch()
    return Program(venv / "bin/python", [])
