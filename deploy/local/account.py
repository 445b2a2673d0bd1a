"""The account that servers run under. The search servers refuse to run as root, and only Slurm needs to."""

import os
import pwd
import stat
from pathlib import Path
from typing import Any


def is_root() -> bool:
    return os.geteuid() == 0


def server_account() -> pwd.struct_passwd:
    return pwd.getpwnam("nobody") if is_root() else pwd.getpwuid(os.geteuid())


def drop_root() -> dict[str, Any]:
    """Keyword arguments that make `subprocess` run a program under the server account."""
    return run_as(server_account()) if is_root() else {}


def run_as(account: pwd.struct_passwd) -> dict[str, Any]:
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


def hand_over(folder: Path) -> None:
    """Give a freshly written folder to the server account."""
    if is_root():
        account = server_account()
        for path in [*folder.rglob("*"), folder]:
            os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)


def can_reach(folder: Path) -> bool:
    """Whether the server account can enter a folder that the caller can."""
    return not is_root() or all(path.stat().st_mode & stat.S_IXOTH for path in [folder, *folder.parents])
