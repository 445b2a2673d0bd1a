"""`batchscope produce`."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from batchscope.cli import gpu_import, host, options
from batchscope.schemas.errors import WrongUsage

if TYPE_CHECKING:
    from batchscope.producers.inputs import Inputs
    from batchscope.runtime.settings import Settings

app = options.group("Publish a source to Kafka.")


@app.command()
def condor(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[PATH]...", help="Files of ads: one poll, or history.")
    ] = None,
    pool: options.Pool = None,
    history: options.History = None,
    history_file: options.HistoryFiles = None,
    once: options.Once = False,
    cluster: options.Cluster = None,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    data: options.Data = None,
    config: options.Config = None,
) -> None:
    """HTCondor ads, from files or from a live pool."""
    from batchscope.producers.inputs import Inputs

    settings = options.start_service(
        config, pool=pool, history=history, cluster=cluster, kafka=kafka, prefix=prefix, data=data
    )
    if (paths and pool) or not (paths or settings.pool or history_file):
        fix = "Name files, --pool HOST or --history-file FILE."
        raise WrongUsage("produce condor", "it reads either files or a pool", fix)
    polling = bool(pool or not (paths or history_file))
    following = history_file or ()
    publish(settings, Inputs(paths=paths or (), kinds=["condor"], pool=polling, history_files=following, once=once))


@app.command()
def slurm(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[PATH]...", help="Profiles or saved job lists, or folders of them.")
    ] = None,
    watch: options.Watch = False,
    listen: Annotated[
        str | None, Option(metavar="[HOST:]PORT", help="Listen as the target of Slurm's InfluxDB plugin.")
    ] = None,
    jobs: Annotated[bool, Option("--jobs", help="Poll squeue, sacct and sinfo.")] = False,
    once: options.Once = False,
    job: options.Job = None,
    cluster: options.Cluster = None,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    data: options.Data = None,
    config: options.Config = None,
) -> None:
    """Slurm's profile samples and job facts."""
    from batchscope.producers.inputs import Inputs

    settings = options.start_service(
        config, slurm_listen=listen, job=job, cluster=cluster, kafka=kafka, prefix=prefix, data=data
    )
    listening = bool(listen if paths or jobs else settings.slurm_listen)
    inputs = Inputs(
        paths=paths or (), kinds=["slurm"], watch=watch, slurm_listener=listening, slurm_jobs=jobs, once=once
    )
    if not paths and (watch or not inputs.any_live):
        raise WrongUsage("produce slurm", "there is nothing to read", "Name files or folders, --listen PORT or --jobs.")
    publish(settings, inputs)


@app.command()
def rocm(
    paths: Annotated[list[Path], Argument(metavar="DIR...", help="Workload folders.")],
    team: gpu_import.Team = None,
    name: gpu_import.Name = None,
    job: options.Job = None,
    override: gpu_import.Override = None,
    cluster: options.Cluster = None,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """GPU workloads of the ROCm profilers."""
    from batchscope.producers.inputs import Inputs

    settings = options.start_service(config, team=team, job=job, cluster=cluster, kafka=kafka, prefix=prefix)
    publish(settings, Inputs(paths=paths, kinds=["rocm"], workload_name=name, overrides=gpu_import.overrides(override)))


def publish(settings: "Settings", inputs: "Inputs") -> None:
    """A service waits for Kafka as long as it takes. A one-off command fails, so that a person or cron is told."""
    from batchscope.runtime import logs
    from batchscope.runtime.database import folder_lock
    from batchscope.runtime.kafka.publisher import KafkaDestination
    from batchscope.runtime.pump import pump

    if inputs.goes_on:
        options.answer_probes(settings)
    destination = KafkaDestination(settings, retry=inputs.goes_on)
    # Two would overwrite each other's place in the history. Without history, no folder is needed.
    is_locked = inputs.pool and (settings.history or settings.data.exists())
    with folder_lock(settings.data / "pool", "another producer of a pool") if is_locked else nullcontext():
        # Sources start first, so that those that buffer can do so while Kafka is down.
        sources = inputs.sources(settings, destination.saved)
        if inputs.goes_on:
            where = f"the topics {settings.prefix}.* of Kafka at {settings.kafka}"
            logs.once(f"Reads {inputs.described(settings)}. Writes to {where}.")
        destination.connect()
        pump(sources, destination, settings.publish_seconds)
    options.finish(inputs.goes_on)


app.command()(host.host)
