"""Slurm configurations on disk."""

from batchscope.producers.slurm.config.doctor import examine

PLUGINS = (
    "acct_gather_profile_hdf5",
    "acct_gather_profile_influxdb",
    "acct_gather_filesystem_lustre",
    "acct_gather_energy_rapl",
    "jobacct_gather_linux",
)


def write(folder, files):
    """Write each file, with @ standing for the folder."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("@", str(folder)))


def install(folder, plugins=PLUGINS):
    write(folder, {f"{name}.so": "" for name in plugins})


def faults(folder):
    return [finding for finding in examine(folder / "slurm.conf") if finding.is_fault]


def apply(findings):
    """Make the suggested corrections, from the end of each file so that the line numbers hold."""
    corrections = [finding.correction for finding in findings if finding.correction]
    for correction in sorted(corrections, key=lambda each: -each.lines.start):
        lines = correction.path.read_text().splitlines() if correction.path.exists() else []
        if correction.lines:
            lines[correction.lines[0] - 1 : correction.lines[-1]] = [correction.text]
        else:
            lines.append(correction.text)
        correction.path.write_text("\n".join(lines) + "\n")
