"""What the user gives `make integration`, in environment variables."""

import os
import shlex
from pathlib import Path

NEEDS = """\
make integration runs the real JobSet, LeaderWorkerSet and Kueue controllers. Give it these, as variables of make or of
the environment:
  JOBSET_BINARY, LWS_BINARY, KUEUE_BINARY           each project's controller program
  JOBSET_MANIFESTS, LWS_MANIFESTS, KUEUE_MANIFESTS  the manifests.yaml of the same release, or the source checkout
  OPERATOR (optional)                               a command to test in the place of this checkout's `py-scheduler`
"""


def binary(project):
    return Path(os.environ[f"{project}_BINARY"]).expanduser().absolute()


def manifests(project):
    """A release's file, or the kustomization in a checkout from which that file is made."""
    path = Path(os.environ[f"{project}_MANIFESTS"]).expanduser().absolute()
    return path / "config" / "default" if path.is_dir() else path


def operator():
    """The command as a list, which is empty if none is given."""
    return shlex.split(os.environ.get("OPERATOR", ""))


def problems():
    found = []
    for project in ("JOBSET", "LWS", "KUEUE"):
        if not os.environ.get(f"{project}_BINARY"):
            found.append(f"{project}_BINARY is not set.")
        elif not (binary(project).is_file() and os.access(binary(project), os.X_OK)):
            found.append(f"{project}_BINARY: {binary(project)} is not a program.")
        if not os.environ.get(f"{project}_MANIFESTS"):
            found.append(f"{project}_MANIFESTS is not set.")
        elif not manifests(project).exists():
            found.append(f"{project}_MANIFESTS: {manifests(project)} doesn't exist.")
    return found
