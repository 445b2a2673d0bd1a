"""Flags that several commands share."""

import gc
import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option, Typer

from batchscope.consumers import sinks
from batchscope.schemas.errors import WrongUsage

if TYPE_CHECKING:
    from batchscope.runtime.settings import Settings

# A batch holds thousands of records and no cycles. At Python's default of 700, it is searched again and again.
GC_THRESHOLD = 10_000


def address_of(sink: sinks.ServerSink) -> Any:
    return Option(metavar=sink.address_form, help=sink.address_help)


Config = Annotated[Path | None, Option(metavar="FILE", help="The TOML settings file.")]
Data = Annotated[Path | None, Option(metavar="DIR", help="The data folder.  [default: batchscope-data]")]
Cluster = Annotated[str | None, Option(metavar="NAME", help="The cluster's name.  [default: mypool]")]
Kafka = Annotated[str | None, Option(metavar="HOST:PORT", help="Kafka's brokers.  [default: localhost:9092]")]
Prefix = Annotated[str | None, Option(metavar="NAME", help="Starts topic and index names.  [default: batchscope]")]
Server = Annotated[
    str | None, Option(metavar="URL", help="Ask this `batchscope serve`, such as unix:///run/batchscope/socket.")
]
Elasticsearch = Annotated[str | None, address_of(sinks.ELASTICSEARCH)]
Graphite = Annotated[str | None, address_of(sinks.GRAPHITE)]
Influxdb = Annotated[str | None, address_of(sinks.INFLUXDB)]
Backfill = Annotated[bool | None, Option("--backfill", help="Also send roll-ups older than the horizon.")]
Pool = Annotated[str | None, Option(metavar="HOST[:PORT]", help="The collector of an HTCondor pool to poll.")]
History = Annotated[
    bool | None, Option("--history/--no-history", help="Also read the schedds' history.  [default: on]")
]
HistoryFiles = Annotated[
    list[Path] | None, Option(metavar="FILE", help="A history or epoch file to follow. May repeat.")
]
Watch = Annotated[bool, Option("--watch", help="Go on reading the Slurm profiles that appear in the folders.")]
Job = Annotated[str | None, Option(metavar="ID", help="The job of GPU workloads, or of sh5util files without one.")]
Once = Annotated[bool, Option("--once", help="Look once and exit, instead of going on.")]


def group(description: str) -> Typer:
    # Plain help starts in half the time of rich's, and errors are printed by `main`.
    return Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def start(config: Path | None, defaults: Mapping[str, object] | None = None, /, **flags: object) -> "Settings":
    """Load the settings and turn on logging."""
    from batchscope.runtime import logs, settings

    loaded = settings.load(config, defaults, **flags)
    logs.configure(loaded.log_level, loaded.log_format)
    return loaded


def start_reading(config: Path | None, data: Path | None, elasticsearch: str | None, **flags: object) -> "Settings":
    """As `start`, for a command that reads one store. A folder given as a flag outranks a server in the settings."""
    if data and elasticsearch:
        raise WrongUsage("--data", "--elasticsearch names another store", "Give one of the two.")
    return start(config, data=data, elasticsearch="" if data else elasticsearch, **flags)


def start_asking(
    config: Path | None, server: str | None, data: Path | None, elasticsearch: str | None, **flags: object
) -> "Settings":
    """As `start_reading`, for a command that can also ask a server. A store given as a flag outranks the site's."""
    if server and (data or elasticsearch):
        raise WrongUsage("--server", f"{'--data' if data else '--elasticsearch'} names a store", "Give one of the two.")
    settings = start_reading(config, data, elasticsearch, server="" if data or elasticsearch else server, **flags)
    gc.set_threshold(GC_THRESHOLD)
    if settings.elasticsearch and not settings.server:
        _import_elasticsearch_alone()
    return settings


def _import_elasticsearch_alone() -> None:
    """The client imports every library that it could work with, which takes longer than most questions."""
    unused = [name for name in ("aiohttp", "httpx", "pyarrow", "requests") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(unused))  # type: ignore[arg-type]  # None makes an import fail
    try:
        import_module("elasticsearch")
    finally:
        for name in unused:
            del sys.modules[name]


def start_service(config: Path | None, defaults: Mapping[str, object] | None = None, /, **flags: object) -> "Settings":
    """As `start`, for a command that finishes the work in hand on SIGTERM or Ctrl-C."""
    from batchscope.runtime import lifecycle

    lifecycle.stop_on_signals()
    gc.set_threshold(GC_THRESHOLD)
    return start(config, defaults, **flags)


def answer_probes(settings: "Settings") -> None:
    """For long-running commands only, so that a one-off command can share their settings without taking their port."""
    if settings.health_port is not None:
        from batchscope.runtime import health_server

        health_server.start(settings.health_bind, settings.health_port, settings.health_stuck_seconds)


def keep_checking_elasticsearch(settings: "Settings") -> None:
    """So that readiness shows its outage even while nothing is asked of it."""
    if settings.health_port is not None:
        from batchscope.runtime import health
        from batchscope.stores.elasticsearch.store import ElasticsearchStore

        health.keep_checking(ElasticsearchStore(settings).check)


def finish(service: bool) -> None:
    """Say what was done. Refused input fails a one-off command, and not a service that was told to stop."""
    import logging

    from batchscope.runtime import lifecycle, telemetry

    ending = "Stopped" if lifecycle.stopping.is_set() else "Done"
    logging.getLogger(__name__).info("%s: %s.", ending, telemetry.summary())
    if telemetry.counts["dead_letters"] and not service:
        raise Exit(1)
