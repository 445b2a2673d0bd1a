"""`batchscope run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from batchscope.cli import options
from batchscope.schemas.errors import WrongUsage

if TYPE_CHECKING:
    from batchscope.schemas.stream import SavedPosition, Source


def run(
    paths: Annotated[list[Path] | None, Argument(metavar="[PATH]...", help="Files or folders of any source.")] = None,
    pool: options.Pool = None,
    history: options.History = None,
    history_file: options.HistoryFiles = None,
    once: options.Once = False,
    data: options.Data = None,
    cluster: options.Cluster = None,
    graphite: options.Graphite = None,
    influxdb: options.Influxdb = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    print_points: Annotated[bool, Option("--print", help="Print the Graphite points.")] = False,
    backfill: options.Backfill = None,
    config: options.Config = None,
) -> None:
    """Run the whole pipeline in one process, into the data folder."""
    from batchscope.consumers.graphite.sink import printing
    from batchscope.embedded import pipeline
    from batchscope.producers import paths as path_source
    from batchscope.producers.condor import pool as pool_source
    from batchscope.producers.condor.history import sources as history_sources

    settings = options.start_service(
        config,
        pool=pool,
        history=history,
        data=data,
        cluster=cluster,
        graphite=graphite,
        influxdb=influxdb,
        elasticsearch=elasticsearch,
        prefix=prefix,
        backfill=backfill,
    )
    polling = bool(pool or (settings.pool and not paths and not history_file))
    if not (paths or polling or history_file):
        raise WrongUsage("run", "there is nothing to read", "Name files or --pool HOST, or try `batchscope demo`.")

    def sources(saved: "SavedPosition") -> "list[Source]":
        from_paths = [path_source.read(paths, settings)] if paths else []
        from_pool = [pool_source.poll(settings, saved, once=once)] if polling else []
        ended = history_sources.wanted(settings, saved, history_file or (), polling=polling, once=once)
        return from_paths + from_pool + ended

    goes_on = bool(polling or history_file) and not once
    sinks = pipeline.server_sinks(settings) + ([printing(settings)] if print_points else [])
    pipeline.run(settings, sources, sinks, patient=goes_on)
    options.finish(goes_on)
