"""Programs from Debian's packages, unpacked without installing a service."""

import shutil
import tempfile
from pathlib import Path

from deploy.local import cache
from deploy.local.errors import Unavailable


def provide(package: str) -> Path:
    """The folder that holds the package's programs."""
    return cache.provide(package, package, lambda folder: _unpack(package, folder)) / "usr/bin"


def _unpack(name: str, folder: Path) -> None:
    if not shutil.which("apt-get"):
        raise Unavailable("it comes from Debian's packages, and this machine has no apt-get")
    # With package lists of its own, apt needs no root and changes nothing on the host.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        (Path(scratch) / "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
        cache.run_step([*apt, "update"])
        cache.run_step(["env", "-C", scratch, *apt, "download", name])
        for package in Path(scratch).glob("*.deb"):
            cache.run_step(["dpkg-deb", "-x", package, folder])
