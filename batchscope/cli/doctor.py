"""`batchscope doctor`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from batchscope.cli import options

app = options.group("Find what is misconfigured, and say the fix.")


@app.callback(invoke_without_command=True, no_args_is_help=False, subcommand_metavar="[COMMAND]")
def doctor(
    context: Context,
    kafka: Annotated[str | None, Option(metavar="HOST:PORT", help="Kafka's brokers.")] = None,
    elasticsearch: options.Elasticsearch = None,
    graphite: options.Graphite = None,
    graphite_web: Annotated[
        str | None, Option(metavar="URL", help="Graphite's web app, to read what carbon has dropped.")
    ] = None,
    carbon_conf: Annotated[Path | None, Option(metavar="FILE", help="A carbon.conf to check.")] = None,
    influxdb: options.Influxdb = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Check the settings and the servers that they name. Changes nothing, and exits with 1 if anything is wrong."""
    if context.invoked_subcommand:
        return
    from batchscope.doctor.checks import examine
    from batchscope.schemas.findings import report

    servers = {"kafka": kafka, "elasticsearch": elasticsearch, "graphite": graphite, "influxdb": influxdb}
    # Without the usual default, since a site that uses the embedded store has no Kafka.
    checked = examine(options.start(config, {"kafka": ""}, prefix=prefix, **servers), graphite_web, carbon_conf)
    findings = [finding for some in checked.values() for finding in some]
    print(f"Checked the settings, {', '.join(checked) or 'which name no server'}.\n\n{report(findings)}")
    if any(finding.is_fault for finding in findings):
        raise Exit(1)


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
    """Check Slurm's set-up for profiling and polling. Changes nothing, and exits with 1 if anything is wrong."""
    from batchscope.doctor import slurm as polling
    from batchscope.producers.slurm.config.doctor import examine, locate
    from batchscope.schemas.findings import report

    slurm_conf = locate(conf_dir)
    findings = examine(slurm_conf)
    # A folder that is given may be another cluster's.
    if conf_dir is None and polling.can_be_polled():
        findings += polling.examine()
    print(f"Checked {slurm_conf} and the files that go with it.\n\n{report(findings)}")
    if any(finding.is_fault for finding in findings):
        raise Exit(1)


@app.command()
def host(
    seconds: Annotated[int, Option(metavar="N", min=1, help="How long to watch the GPUs.")] = 10,
    config: options.Config = None,
) -> None:
    """Check that the agent can read this node's GPUs and energy, and compare its figures with nvidia-smi's."""
    from batchscope.doctor.host import examine
    from batchscope.schemas.findings import report

    findings = list(examine(options.start(config), seconds))
    print(f"Checked this node's GPUs and energy counters.\n\n{report(findings)}")
    if any(finding.is_fault for finding in findings):
        raise Exit(1)
