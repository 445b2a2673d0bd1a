"""Where the samples go: the HDF5 plugin's folder, or the InfluxDB plugin's server."""

import os
import pwd
import stat
from collections.abc import Iterator
from pathlib import Path

from batchscope.producers.slurm.config.keys import DAEMONS_EXIT, Settings
from batchscope.producers.slurm.config.parser import Setting
from batchscope.schemas.findings import Finding, Severity

_EXAMPLE_FOLDER = "/shared/profile"
_STEPS_FAIL = "profiled steps fail to launch"
# Newest first.
_FIRST_RELEASE = {"ExtraTags": "26.05", "Flags": "26.05", "Frequency": "25.11", "Timeout": "23.02"}


def check_hdf5(gather: Settings, selected_at: str, on_a_node: bool) -> Iterator[Finding]:
    setting = gather.get("ProfileHDF5Dir")
    if setting is None or not setting.value:
        cause = f"the hdf5 plugin needs ProfileHDF5Dir in acct_gather.conf, or {DAEMONS_EXIT}"
        fix = "Name a folder that every node can write to."
        yield gather.lacking(Severity.ERROR, selected_at, cause, fix, "ProfileHDF5Dir", _EXAMPLE_FOLDER)
    elif not Path(setting.value).is_absolute():
        cause = f"{setting.value} is a relative path, so {_STEPS_FAIL}"
        fix = "Give the absolute path of a folder that every node can write to."
        yield Finding(Severity.ERROR, setting.place, cause, fix, setting.with_value(_EXAMPLE_FOLDER))
    else:
        try:
            yield from _check_folder(setting, on_a_node)
        except OSError as error:
            cause = f"{setting.value} could not be checked ({error.strerror})"
            yield Finding(Severity.NOTE, setting.place, cause, "Run the doctor as root on a compute node.")


def _check_folder(setting: Setting, on_a_node: bool) -> Iterator[Finding]:
    folder = Path(setting.value)
    # What is mounted on another machine says nothing about the nodes.
    severity = Severity.ERROR if on_a_node else Severity.NOTE
    effect = f"so {_STEPS_FAIL}" if on_a_node else f"and if that is so on the compute nodes too, {_STEPS_FAIL}"
    if folder.is_symlink():
        cause = f"{folder} is a symbolic link, so {_STEPS_FAIL}"
        correction = setting.with_value(os.path.realpath(folder))
        yield Finding(Severity.ERROR, setting.place, cause, "Name the real folder.", correction)
    elif folder.exists() and not folder.is_dir():
        yield Finding(Severity.ERROR, setting.place, f"{folder} is a file, so {_STEPS_FAIL}", "Name a folder.")
    elif not folder.parent.is_dir():
        cause = f"the parent folder {folder.parent} is not on this machine, {effect}"
        yield Finding(severity, setting.place, cause, f"Mount it on every node, or run `mkdir -p {folder}` there.")
    elif os.statvfs(folder if folder.exists() else folder.parent).f_flag & os.ST_RDONLY:
        cause = f"{folder} is on a read-only file system here, {effect}"
        yield Finding(severity, setting.place, cause, "Mount it writable on every node, or name another folder.")
    elif folder.exists():
        for user_folder in filter(_closed_to_its_user, sorted(folder.iterdir())):
            user = user_folder.name
            cause = f"{user} cannot write to {user_folder}, so that user's jobs leave no profile"
            fix = f"Run `chown {user} {user_folder} && chmod 700 {user_folder}`."
            yield Finding(Severity.WARNING, setting.place, cause, fix)


def _closed_to_its_user(folder: Path) -> bool:
    try:
        user, status = pwd.getpwnam(folder.name), folder.stat()
    except (KeyError, OSError):
        return False
    if user.pw_uid == 0 or not stat.S_ISDIR(status.st_mode):
        return False
    if status.st_uid == user.pw_uid:
        needed = stat.S_IWUSR | stat.S_IXUSR
    elif status.st_gid in os.getgrouplist(user.pw_name, user.pw_gid):
        needed = stat.S_IWGRP | stat.S_IXGRP
    else:
        needed = stat.S_IWOTH | stat.S_IXOTH
    return status.st_mode & needed != needed


def check_influxdb(gather: Settings, selected_at: str) -> Iterator[Finding]:
    for key, example in (("ProfileInfluxDBHost", "HOST:PORT"), ("ProfileInfluxDBDatabase", "slurm")):
        if not gather.value(key):
            cause = f"the influxdb plugin needs {key} in acct_gather.conf, or {DAEMONS_EXIT}"
            yield gather.lacking(Severity.ERROR, selected_at, cause, "Set it.", key, example)
    if (password := gather.get("ProfileInfluxDBPass")) and not gather.value("ProfileInfluxDBUser"):
        cause = "ProfileInfluxDBPass needs ProfileInfluxDBUser"
        yield gather.lacking(Severity.ERROR, password.place, cause, "Name the user.", "ProfileInfluxDBUser", "slurm")
    flags = gather.value("ProfileInfluxDBFlags")
    if (tags := gather.get("ProfileInfluxDBExtraTags")) and "grouped_fields" not in flags.lower():
        cause, value = "ProfileInfluxDBExtraTags needs grouped_fields", f"{flags},grouped_fields".lstrip(",")
        yield gather.lacking(Severity.ERROR, tags.place, cause, "Set that flag.", "ProfileInfluxDBFlags", value)

    # The files do not say which release reads them, so these are notes.
    recent = [
        (setting, release)
        for name, release in _FIRST_RELEASE.items()
        if (setting := gather.get(f"ProfileInfluxDB{name}"))
    ]
    for setting, release in recent[:1]:
        cause = f"{setting.key} is for Slurm {release} and later"
        yield Finding(Severity.NOTE, setting.place, cause, "`slurmd -V` shows the release.")
    if not gather.value("ProfileInfluxDBRTPolicy") and all(release != "26.05" for _, release in recent):
        cause = "before Slurm 26.05, slurmctld and slurmd start only if ProfileInfluxDBRTPolicy is set"
        fix = "Setting it suits every release."
        yield gather.lacking(Severity.NOTE, selected_at, cause, fix, "ProfileInfluxDBRTPolicy", "autogen")
