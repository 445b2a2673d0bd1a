"""`batchscope doctor`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from batchscope.cli import options

app = options.group("Find what is misconfigured, and say the fix.")


@app.command()
def slurm(
    conf_dir: Annotated[
        Path | None,
        Argument(
            metavar="[CONF_DIR]",
            help="slurm.conf or its folder. By default $SLURM_CONF, else /etc/slurm, else /etc/slurm-llnl.",
        ),
    ] = None,
) -> None:
    """Check Slurm's profiling set-up. Changes nothing, and exits with 1 if anything is wrong."""
    from batchscope.producers.slurm.config.doctor import examine, locate
    from batchscope.schemas.findings import report

    slurm_conf = locate(conf_dir)
    findings = examine(slurm_conf)
    print(f"Checked {slurm_conf} and the files that go with it.\n\n{report(findings)}")
    if any(finding.is_fault for finding in findings):
        raise Exit(1)
