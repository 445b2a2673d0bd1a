"""Whether Slurm hides other users' jobs from this one. It does so without a word."""

import os
import pwd
import re
import shutil
from collections.abc import Generator

from batchscope.producers.slurm.jobs import commands
from batchscope.schemas.findings import Finding, Severity
from batchscope.schemas.stream import Idle

_SETTING = re.compile(r"^(\w+) *= (.*)$", re.MULTILINE)


def examine(timeout_seconds: float) -> Generator[Idle, None, Finding | None]:
    """Raises Unavailable if a daemon does not say."""
    uid = os.geteuid()
    if uid == 0:
        return None
    controller = yield from _configuration("scontrol", timeout_seconds)
    has_database = bool(shutil.which("sacctmgr")) and "slurmdbd" in controller.get("AccountingStorageType", "")
    database = (yield from _configuration("sacctmgr", timeout_seconds)) if has_database else {}
    files = {"slurm.conf": controller, "slurmdbd.conf": database}
    hiding = [name for name, settings in files.items() if _hides_jobs(settings, uid)]
    if not hiding:
        return None
    user = _name(uid)
    fix = "Poll as SlurmUser or root"
    if has_database:
        ask = ["sacctmgr", "-n", "-P", "show", "user", f"name={user}", "format=AdminLevel"]
        if (yield from commands.run(ask, timeout_seconds)).strip() in (b"Operator", b"Administrator"):
            return None
        fix += f", or make {user} an operator: sacctmgr modify user {user} set AdminLevel=Operator"
    cause = f"PrivateData=jobs hides other users' jobs from {user}, so its polls leave them out of every list and total"
    return Finding(Severity.WARNING, " and ".join(hiding), cause, f"{fix}.")


def _configuration(command: str, timeout_seconds: float) -> Generator[Idle, None, dict[str, str]]:
    output = yield from commands.run([command, "show", "config"], timeout_seconds)
    # sacctmgr prints some of slurm.conf first, and then slurmdbd's own settings.
    return dict(_SETTING.findall(output.decode(errors="replace").rpartition("SlurmDBD configuration")[2]))


def _hides_jobs(settings: dict[str, str], uid: int) -> bool:
    is_slurm_user = settings.get("SlurmUser", "").strip().endswith(f"({uid})")
    return "jobs" in settings.get("PrivateData", "").strip().split(",") and not is_slurm_user


def _name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
