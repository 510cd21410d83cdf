"""Finds the control plane's programs: in KUBEBUILDER_ASSETS, on PATH, or else fetched once into the user's cache."""

import asyncio
import fcntl
import os
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from py_scheduler.model.errors import Failure

KUBERNETES_VERSION = "1.34.3"
_PACKAGES = (f"kubernetes-server=={KUBERNETES_VERSION}", f"kubernetes-client=={KUBERNETES_VERSION}", "etcd")


def find(name: str, package: str | None = None) -> Path:
    """The path of etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kubectl, or a program in `package`."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if found := (assets and shutil.which(name, path=assets)) or shutil.which(name):
        return Path(found).absolute()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "py-scheduler"
    prefix = cache / (package.replace("==", "-") if package else f"kubernetes-{KUBERNETES_VERSION}")
    path, complete = prefix / "bin" / name, prefix / ".complete"
    if complete.exists() and path.exists():
        return path
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "fetch.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (complete.exists() and path.exists()):
                what = package or f"Kubernetes {KUBERNETES_VERSION} and etcd"
                print(f"Fetching {what} from conda-forge into {cache}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                with ThreadPoolExecutor(1) as thread:  # The caller's thread may be running an event loop.
                    thread.submit(
                        asyncio.run, _fetch([package] if package else _PACKAGES, prefix, cache / "downloads")
                    ).result()
                shutil.rmtree(cache / "downloads", ignore_errors=True)
                complete.touch()
    except Exception as error:  # rattler's errors share no base class.
        raise Failure(
            f"{name} is not on PATH or in KUBEBUILDER_ASSETS, and fetching it failed: {' '.join(str(error).split())}"
        ) from error
    if not path.exists():
        raise Failure(f"conda-forge has no {name} for this platform; put it on PATH or in KUBEBUILDER_ASSETS")
    return path


async def _fetch(packages: Sequence[str], prefix: Path, downloads: Path) -> None:
    import rattler  # Slow to import, and needed once.

    gateway = rattler.Gateway(cache_dir=downloads / "index", show_progress=True)
    records = await rattler.solve(
        ["conda-forge"], packages, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)
