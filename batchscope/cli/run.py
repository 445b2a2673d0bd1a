"""`batchscope run`."""

from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from batchscope.cli import gpu_import, options
from batchscope.cli.serve import Port, serving
from batchscope.schemas.errors import NotFound, WrongUsage

if TYPE_CHECKING:
    from batchscope.runtime.settings import Settings


def run(
    paths: Annotated[list[Path] | None, Argument(metavar="[PATH]...", help="Files or folders of any source.")] = None,
    pool: options.Pool = None,
    history: options.History = None,
    history_file: options.HistoryFiles = None,
    watch: options.Watch = False,
    slurm_listen: Annotated[
        str | None, Option(metavar="[HOST:]PORT", help="Listen as the target of Slurm's InfluxDB plugin.")
    ] = None,
    slurm_jobs: Annotated[bool, Option("--slurm-jobs", help="Poll squeue, sacct and sinfo.")] = False,
    host: Annotated[bool, Option("--host", help="Sample this machine and the jobs on it.")] = False,
    once: options.Once = False,
    serve: Annotated[bool, Option("--serve", help="Also serve the pages and the API, until stopped.")] = False,
    port: Port = None,
    job: options.Job = None,
    team: gpu_import.Team = None,
    name: gpu_import.Name = None,
    override: gpu_import.Override = None,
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
    """Run the whole pipeline in one process."""
    from batchscope import embedded
    from batchscope.consumers.graphite.sink import printing
    from batchscope.consumers.sinks import configured
    from batchscope.producers.inputs import Inputs
    from batchscope.runtime import lifecycle, logs

    if port is not None and not serve:
        raise WrongUsage("--port", "nothing is served", "Add --serve.")
    settings = options.start_service(
        config,
        pool=pool,
        history=history,
        slurm_listen=slurm_listen,
        job=job,
        team=team,
        data=data,
        cluster=cluster,
        graphite=graphite,
        influxdb=influxdb,
        elasticsearch=elasticsearch,
        prefix=prefix,
        backfill=backfill,
        serve_port=port,
    )
    # What the settings name is read only when the command line names nothing.
    named = paths or pool or history_file or slurm_listen or slurm_jobs or host
    inputs = Inputs(
        paths=paths or (),
        watch=watch,
        workload_name=name,
        overrides=gpu_import.overrides(override),
        pool=bool(pool if named else settings.pool),
        history_files=history_file or (),
        slurm_listener=bool(slurm_listen if named else settings.slurm_listen),
        slurm_jobs=slurm_jobs,
        host=host,
        once=once,
    )
    if not paths and (watch or not (inputs.any_live or _awaits_migration(settings))):
        raise WrongUsage("run", "there is nothing to read", "Name files or --pool HOST, or try `batchscope demo`.")
    if inputs.goes_on or serve:
        options.answer_probes(settings)
    sinks = embedded.server_sinks(settings) + ([printing(settings)] if print_points else [])
    with serving(settings) if serve else nullcontext():
        if inputs.goes_on:
            places = [f"the data folder {settings.data}", *(sink.place(settings) for sink in configured(settings))]
            logs.once(f"Reads {inputs.described(settings)}. Writes to {', '.join(places)}.")
        embedded.run(settings, partial(inputs.sources, settings), sinks, retry=inputs.goes_on)
        options.finish(inputs.goes_on or serve)
        if serve:
            lifecycle.stopping.wait()


def _awaits_migration(settings: "Settings") -> bool:
    from batchscope.stores import progress
    from batchscope.stores.opening import open_store

    try:
        with closing(open_store(settings)) as store:
            return not progress.of(store).done
    except NotFound:
        return False
