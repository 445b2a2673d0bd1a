"""Finds a site's configuration, and runs every check on it."""

import os
from pathlib import Path

from batchscope.producers.slurm.config import destinations, keys, parser, plugins, series
from batchscope.schemas.errors import BadInput
from batchscope.schemas.findings import Finding, Severity

_LUSTRE_CLIENT = ("/sys/fs/lustre", "/proc/fs/lustre")


def locate(given: Path | None) -> Path:
    """The path of slurm.conf, from that path, from its folder, or as Slurm finds it."""
    from_environment = os.environ.get("SLURM_CONF")
    places = [given] if given else [Path(from_environment)] if from_environment else plugins.OWN_FOLDERS
    fix = "Give the folder that holds slurm.conf; on a configless node it is /run/slurm/conf."
    for place in places:
        try:
            path = place / "slurm.conf" if place.is_dir() else place
            if path.name in ("acct_gather.conf", "plugstack.conf"):
                path = path.with_name("slurm.conf")
            if path.is_file():
                path.open("rb").close()
                return path
        except OSError as error:
            raise BadInput(place, f"it cannot be read ({error.strerror})", "Run the doctor as root.") from error
    raise BadInput(" or ".join(map(str, places)), "there is no slurm.conf", fix)


def examine(slurm_conf: Path) -> list[Finding]:
    """Every mistake that the files, and the folders that they name, can show on this machine."""
    folder = slurm_conf.parent
    slurm = keys.slurm_settings(parser.read(slurm_conf))
    cluster = parser.cluster_name(slurm.file)
    gather = keys.gather_settings(parser.read(folder / "acct_gather.conf", cluster))
    plugstack = parser.read(folder / (slurm.value("PlugStackConfig") or "plugstack.conf"), cluster)
    # The checks assume the plugin that was meant, so that one round of corrections is enough.
    profile = plugins.intended_profile_plugin(slurm, gather)
    selected_at = slurm.place(keys.PROFILE.key)
    on_a_node = plugins.slurmd_runs_here(slurm)

    findings = [
        *slurm.file.findings,
        *slurm.findings,
        *gather.file.findings,
        *gather.findings,
        *plugstack.findings,
        *plugins.check_selection(slurm, gather, profile),
        *plugins.check_installed(slurm, plugstack),
        *series.check_series(slurm, gather, profile),
        *plugins.check_plugstack(plugstack),
    ]
    if profile == "hdf5":
        findings += destinations.check_hdf5(gather, selected_at, on_a_node)
    elif profile == "influxdb":
        findings += destinations.check_influxdb(gather, selected_at)
    if on_a_node and plugins.selected(slurm, keys.FILESYSTEM) and not any(map(os.path.exists, _LUSTRE_CLIENT)):
        # Other nodes may have it.
        cause = "this node has no Lustre, so its profiles have no Filesystem series"
        fix = "Mount Lustre, or remove the line if no node has it."
        findings.append(Finding(Severity.NOTE, slurm.place(keys.FILESYSTEM.key), cause, fix))
    # A file can be included twice.
    return list(dict.fromkeys(findings))
