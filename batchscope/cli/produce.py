"""`batchscope produce`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from batchscope.cli import options
from batchscope.schemas.errors import WrongUsage

if TYPE_CHECKING:
    from batchscope.runtime.settings import Settings
    from batchscope.schemas.stream import SavedPosition, Source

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
    from batchscope.producers import paths as path_source
    from batchscope.producers.condor import pool as pool_source
    from batchscope.producers.condor.history import sources as history_sources

    settings = options.start_service(
        config, pool=pool, history=history, cluster=cluster, kafka=kafka, prefix=prefix, data=data
    )
    if (paths and pool) or not (paths or settings.pool or history_file):
        fix = "Name files, --pool HOST or --history-file FILE."
        raise WrongUsage("produce condor", "it reads either files or a pool", fix)
    polling = bool(pool or not (paths or history_file))

    def sources(saved: "SavedPosition") -> "list[Source]":
        from_paths = [path_source.read(paths, settings, ["condor"])] if paths else []
        from_pool = [pool_source.poll(settings, saved, once=once)] if polling else []
        ended = history_sources.wanted(settings, saved, history_file or (), polling=polling, once=once)
        return from_paths + from_pool + ended

    publish(settings, sources, service=bool(polling or history_file) and not once)


@app.command()
def slurm(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Profile files, or folders of them.")],
    cluster: options.Cluster = None,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Slurm's profile samples."""
    from batchscope.producers import paths as path_source

    settings = options.start_service(config, cluster=cluster, kafka=kafka, prefix=prefix)
    publish(settings, lambda _: [path_source.read(paths, settings, ["slurm"])], service=False)


@app.command()
def rocm(
    paths: Annotated[list[Path], Argument(metavar="DIR...", help="Workload folders.")],
    cluster: options.Cluster = None,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """GPU workloads of the ROCm profilers."""
    from batchscope.producers import paths as path_source

    settings = options.start_service(config, cluster=cluster, kafka=kafka, prefix=prefix)
    publish(settings, lambda _: [path_source.read(paths, settings, ["rocm"])], service=False)


def publish(settings: "Settings", make_sources: "Callable[[SavedPosition], list[Source]]", *, service: bool) -> None:
    """A service waits for Kafka as long as it takes. A one-off command fails, so that a person or cron is told."""
    from batchscope.runtime.kafka import admin
    from batchscope.runtime.kafka.publisher import KafkaDestination, Publisher
    from batchscope.runtime.lifecycle import patiently
    from batchscope.runtime.pump import pump

    layout = patiently(lambda: admin.ensure_topics(settings)) if service else admin.ensure_topics(settings)
    destination = KafkaDestination(settings, Publisher(settings, layout, patient=service))
    pump(make_sources(destination.saved), destination, settings.publish_seconds)
    options.finish(service)
