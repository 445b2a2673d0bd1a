"""Which plugins are selected, whether they are installed, and what does not belong in plugstack.conf."""

import glob
import os
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path

from batchscope.producers.slurm.config.keys import (
    DAEMONS_EXIT,
    OWNERS,
    PLUGIN_KINDS,
    PROFILE,
    PluginKind,
    Settings,
    closest,
)
from batchscope.producers.slurm.config.parser import ConfFile, Line
from batchscope.schemas.findings import Finding, Severity

OWN_FOLDERS = (Path("/etc/slurm"), Path("/etc/slurm-llnl"))
_USUAL_PREFIXES = ("/usr", "/usr/local", "/opt/slurm")
_FOLDERS_UNDER_PREFIX = ("lib*/slurm", "lib/slurm-wlm", "lib/*/slurm-wlm")
_INSTALL = {
    "hdf5": " (Debian and Ubuntu: slurm-wlm-hdf5-plugin), or rebuild Slurm with HDF5",
    "influxdb": " (Debian and Ubuntu: slurm-wlm-influxdb-plugin), or rebuild Slurm with libcurl",
}


def selected(slurm: Settings, kind: PluginKind) -> list[str]:
    """The names of the plugins of this kind. A misspelt name counts as the one meant."""
    meant = (closest(name, (*kind.names, "none")) or name for name in _written(slurm, kind))
    return [name for name in meant if name != "none"]


def intended_profile_plugin(slurm: Settings, gather: Settings) -> str:
    """The one that is selected, or else the one that acct_gather.conf has keys for."""
    configured = [name for name in PROFILE.names if any(key.startswith(f"profile{name}") for key in gather.by_key)]
    chosen = selected(slurm, PROFILE)
    return next(iter([name for name in chosen if name in configured] or chosen or configured or PROFILE.names))


def check_selection(slurm: Settings, gather: Settings, profile: str) -> Iterator[Finding]:
    wanted = f"{PROFILE.prefix}/{profile}"
    own_keys = [setting for key, setting in gather.by_key.items() if key.startswith(f"profile{profile}")]
    chosen = selected(slurm, PROFILE)
    if len(chosen) > 1:
        cause = "only one profile plugin can be active"
        yield slurm.lacking(Severity.ERROR, slurm.place(PROFILE.key), cause, "Choose one.", PROFILE.key, wanted)
    elif not chosen and own_keys:
        cause = f"{own_keys[0].key} is unknown to Slurm while {wanted} is not selected, so {DAEMONS_EXIT}"
        yield slurm.lacking(Severity.ERROR, own_keys[0].place, cause, "Select the plugin.", PROFILE.key, wanted)
    elif not chosen:
        cause, fix = "no profile plugin is selected, so no job is profiled", "Select one."
        yield slurm.lacking(Severity.WARNING, slurm.place(PROFILE.key), cause, fix, PROFILE.key, wanted)

    for key, setting in gather.by_key.items():
        kind, owners = next(owner for prefix, owner in OWNERS.items() if key.startswith(prefix))
        active = [profile] if kind is PROFILE else selected(slurm, kind)
        if not set(active) & set(owners) and (slurm.file.complete or slurm.get(kind.key)):
            plugin = f"{kind.prefix}/{owners[0]}"
            cause = f"{setting.key} is unknown to Slurm while {plugin} is not selected, so {DAEMONS_EXIT}"
            fix = f"Remove it, or set {kind.key}={plugin} in slurm.conf."
            yield Finding(Severity.ERROR, setting.place, cause, fix, setting.removed())


def check_plugstack(plugstack: ConfFile) -> Iterator[Finding]:
    for line, plugin in _gather_plugins_in(plugstack):
        effect = (
            "every job prints `exports 0 symbols`"
            if line.text.lower().startswith("optional")
            else "slurmd will not start, and srun and sbatch stop with `Failed to initialize plugin stack`"
        )
        cause = f"{plugin.name} is not a SPANK plugin, so {effect}"
        yield Finding(Severity.ERROR, line.place, cause, "slurm.conf alone selects it.", line.changed_to(""))


def check_installed(slurm: Settings, plugstack: ConfFile) -> Iterator[Finding]:
    named = _named_folders(slurm, plugstack)
    folders = named or _likely_folders(slurm, plugstack)
    of_another_machine = not named and _is_a_copy(slurm)
    here = [folder for folder in folders if os.access(folder, os.X_OK)]
    unchecked: dict[str, str] = {}
    for kind in PLUGIN_KINDS:
        setting = slurm.get(kind.key)
        if setting is None:
            continue
        written = _written(slurm, kind)
        files = {name: f"{kind.prefix}_{name}.so" for name in selected(slurm, kind)}
        # A site's own plugin may have a name like one of Slurm's.
        slips = [name for name in written if name not in (*files, "none")]
        if slips and not _installed(f"{kind.prefix}_{slips[0]}.so", here):
            cause = f"Slurm has no plugin {kind.prefix}/{slips[0]}, so {DAEMONS_EXIT}"
            value = ",".join(f"{kind.prefix}/{name}" for name in files or ["none"])
            yield Finding(Severity.ERROR, setting.place, cause, "Correct the name.", setting.with_value(value))
        for name, file in files.items():
            if _installed(file, here):
                continue
            if not here or here != folders:
                unchecked[file] = setting.place
                continue
            cause = f"the plugin {file} is not installed in {' or '.join(map(str, here))}"
            if of_another_machine:
                cause += " here, but these files seem to be another machine's, where it could not be checked"
                yield Finding(Severity.NOTE, setting.place, cause, "Run the doctor on the controller and on a node.")
            else:
                fix = f"Install it on the controller and on every node{_INSTALL.get(name, '')}."
                yield Finding(Severity.ERROR, setting.place, f"{cause}, so {DAEMONS_EXIT}", fix)
    if unchecked:
        file, place = next(iter(unchecked.items()))
        cause = f"Slurm's plugin folder is not on this machine, so the plugin {file} could not be checked"
        fix = (
            "On the controller and on a node, run the doctor, or look for it in the folder that "
            f"`scontrol show config | grep PluginDir` names{_likewise(list(unchecked)[1:])}."
        )
        yield Finding(Severity.NOTE, place, cause, fix)


def _likewise(files: list[str]) -> str:
    return f"; likewise {', '.join(files)}" if files else ""


def _written(slurm: Settings, kind: PluginKind) -> list[str]:
    return [each.rpartition("/")[2] for each in slurm.value(kind.key).split(",") if each]


def _installed(file: str, folders: list[Path]) -> bool:
    return any(os.access(folder / file, os.F_OK) for folder in folders)


def _gather_plugins_in(plugstack: ConfFile) -> Iterator[tuple[Line, Path]]:
    for line in plugstack.lines:
        words = line.text.split()
        if len(words) > 1 and Path(words[1]).name.startswith(("acct_gather_", "jobacct_gather_")):
            yield line, Path(words[1])


def _named_folders(slurm: Settings, plugstack: ConfFile) -> list[Path]:
    """PluginDir, or else where plugstack.conf finds one of Slurm's own plugins."""
    if configured := slurm.value("PluginDir"):
        return [Path(each) for each in configured.split(":") if each]
    found = (
        plugin for _, plugin in _gather_plugins_in(plugstack) if plugin.is_absolute() and os.access(plugin, os.F_OK)
    )
    return list(dict.fromkeys(plugin.parent for plugin in found))


def _likely_folders(slurm: Settings, plugstack: ConfFile) -> list[Path]:
    """The default of PluginDir is compiled into Slurm, so look where it usually is."""
    programs = filter(None, map(shutil.which, ("slurmd", "slurmctld", "srun")))
    prefixes = [slurm.file.path.absolute().parent.parent, *(Path(each).resolve().parent.parent for each in programs)]
    likely = [
        folder
        for prefix in (*prefixes, *map(Path, _USUAL_PREFIXES))
        for pattern in _FOLDERS_UNDER_PREFIX
        for folder in sorted(prefix.glob(pattern))
        # Packages of SPANK plugins make these folders too, wherever Slurm itself is.
        if any(folder.glob("auth_*.so")) or any(folder.glob("*acct_gather_*.so"))
    ]
    named = [plugin.parent for _, plugin in _gather_plugins_in(plugstack) if plugin.is_absolute()]
    return list(dict.fromkeys([*likely, *(folder for folder in named if os.access(folder, os.X_OK))]))


def _is_a_copy(slurm: Settings) -> bool:
    """Whether Slurm on this machine would not read these files, and they name another machine as the controller."""
    own = (*OWN_FOLDERS, Path("/run/slurm/conf"), Path(os.environ.get("SLURM_CONF", "/")).parent)
    if os.path.realpath(slurm.file.path.parent) in map(os.path.realpath, own) or slurmd_runs_here(slurm):
        return False
    controller = (slurm.value("SlurmctldHost") or slurm.value("ControlMachine")).partition("(")[0].partition(".")[0]
    return controller not in ("", "localhost", socket.gethostname().partition(".")[0])


def slurmd_runs_here(slurm: Settings) -> bool:
    pid_file = glob.escape(slurm.value("SlurmdPidFile") or "/var/run/slurmd.pid")
    return bool(glob.glob(pid_file.replace("%n", "*").replace("%h", "*")))  # noqa: PTH207 (it is absolute)
