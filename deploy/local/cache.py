"""The folder that servers are installed into, shared between runs and between processes."""

import fcntl
import hashlib
import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from deploy.local import account
from deploy.local.errors import Unavailable

VARIABLE = "LOCAL_SERVERS_CACHE"


def root() -> Path:
    """The cache folder. It is not under the home folder, because `nobody` cannot enter root's."""
    wanted = Path(os.environ.get(VARIABLE) or f"/var/tmp/batchscope-servers-{os.geteuid()}").absolute()
    remedy = f"set {VARIABLE} to another folder"
    try:
        with _readable_by_all():
            wanted.mkdir(parents=True, exist_ok=True)
        folder = wanted.resolve()
        # Programs are run from here, so whoever could swap a part of the path could run code as the caller.
        for path in [wanted, folder, *folder.parents]:
            if path.lstat().st_uid not in (0, os.geteuid()):
                raise Unavailable(f"{path} belongs to another user; {remedy}")
        for path in [folder, *folder.parents]:
            mode = path.stat().st_mode
            sticky_parent = path != folder and mode & stat.S_ISVTX
            if mode & (stat.S_IWGRP | stat.S_IWOTH) and not sticky_parent:
                raise Unavailable(f"other users can write to {path}; {remedy}")
    except OSError as error:
        raise Unavailable(f"cannot use {wanted}: {error.strerror}; {remedy}") from error
    if not account.can_reach(folder):
        raise Unavailable(f"servers run as nobody, who cannot enter {folder}; {remedy}")
    return folder


def provide(name: str, recipe: object, install: Callable[[Path], None]) -> Path:
    """Return the folder that `install` filled, calling it only if this name and recipe have not been installed.

    Installs hold their own absolute path, so they are made in place, and a marker file says that one is whole.
    """
    folder = root() / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    marker = folder / ".installed"
    try:
        with _readable_by_all(), folder.with_name(f"{folder.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                print(f"Installing {name} into {folder}", file=sys.stderr, flush=True)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                install(folder)
                marker.touch()
    except (OSError, Unavailable) as error:
        raise Unavailable(f"cannot install {name}: {error}") from error
    return folder


def run_step(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
    """Run one step of an install with the caller's environment, which holds any proxy and mirror settings."""
    done = subprocess.run(
        command,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise Unavailable(f"{Path(command[0]).name} exited with {done.returncode}: {done.stdout.strip()[-1500:]}")


@contextmanager
def _readable_by_all() -> Iterator[None]:
    previous = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(previous)
