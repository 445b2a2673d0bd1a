"""Programs from Debian's packages, unpacked without installing a service."""

import shutil
import tempfile
from pathlib import Path

from deploy.local import cache
from deploy.local.errors import Unavailable

_KEYS = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_SHARED_STEPS = Path(__file__).with_name("unpack-debian.sh")


def provide(package: str) -> Path:
    """The folder that holds the package's programs."""
    return cache.provide(package, package, lambda folder: _unpack(package, folder)) / "usr/bin"


def provide_by_script(name: str, script: Path, *arguments: str) -> Path:
    """The folder that the script filled with the packages of a suite that need not be the machine's."""

    def install(folder: Path) -> None:
        if not (shutil.which("apt-get") and _KEYS.exists()):
            raise Unavailable("it comes from Debian's packages, and this machine is not Debian")
        cache.run_step(["bash", script, folder, *arguments])

    return cache.provide(name, (_SHARED_STEPS.read_text(), script.read_text(), arguments), install)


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
