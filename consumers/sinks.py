"""The sinks that write to a server. `consume`, `refill`, `run` and `doctor` all work from this table.

`--help` reads it too, so a sink's own modules are imported only when it is loaded.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from batchscope.runtime.settings import Settings
    from batchscope.schemas.stream import Sink
    from batchscope.schemas.topics import Topic


@dataclass(frozen=True)
class Driver:
    """What it takes to run a sink."""

    topics: "Sequence[Topic]"
    open: "Callable[[Settings], Sink]"
    # What else its consumer needs a right on: the topics that it writes, and the groups that it looks at.
    writes: "Sequence[Topic]" = ()
    describes: Sequence[str] = ()
    # Gives a check that a consumer repeats, so that its readiness shows an outage even while it has nothing to write.
    probe: "Callable[[Settings], Callable[[], object]] | None" = None
    around_refill: "Callable[[Settings], AbstractContextManager[None]]" = lambda _: nullcontext()


@dataclass(frozen=True)
class ServerSink:
    # Also its subcommand, its consumer group, and the setting and flag that hold its server's address.
    name: str
    # As `doctor` calls the server.
    title: str
    summary: str
    address_form: str
    address_help: str
    load: Callable[[], Driver]
    takes_backfill: bool = False

    def place(self, settings: "Settings") -> str:
        """Without any credentials, so safe to print."""
        return f"{self.title} at {(getattr(settings, self.name) or 'localhost').rpartition('@')[2]}"


def _elasticsearch() -> Driver:
    from batchscope.consumers import store
    from batchscope.consumers.condor import ads
    from batchscope.schemas import topics
    from batchscope.stores.elasticsearch.store import ElasticsearchStore

    @contextmanager
    def around_refill(settings: "Settings") -> Iterator[None]:
        # That a newer poll is stored is no news here.
        ads.log.setLevel(logging.WARNING)
        with closing(ElasticsearchStore(settings)) as server:
            server.check()
            try:
                yield
            finally:
                ads.force_reload(server)

    return Driver(
        store.TOPICS,
        lambda settings: store.StoreSink(ElasticsearchStore(settings), settings),
        # For the migration, which runs beside the consumer.
        writes=[topics.JOB_FACTS],
        describes=["process"],
        probe=lambda settings: ElasticsearchStore(settings).check,
        around_refill=around_refill,
    )


def _graphite() -> Driver:
    from batchscope.consumers.graphite.sink import GraphiteSink
    from batchscope.schemas import topics

    return Driver((topics.STATISTICS, topics.POOL_POINTS), GraphiteSink)


def _influxdb() -> Driver:
    from batchscope.consumers.influxdb.sink import InfluxSink
    from batchscope.schemas import topics

    return Driver((topics.STATISTICS,), InfluxSink)


ELASTICSEARCH = ServerSink(
    name="elasticsearch",
    title="Elasticsearch",
    summary="Everything, into Elasticsearch or OpenSearch.",
    address_form="URL",
    address_help="An Elasticsearch or OpenSearch server.",
    load=_elasticsearch,
)
GRAPHITE = ServerSink(
    name="graphite",
    title="carbon",
    summary="Statistics and polls, into Graphite.",
    address_form="HOST:PORT",
    address_help="Graphite's carbon receiver.",
    load=_graphite,
    takes_backfill=True,
)
INFLUXDB = ServerSink(
    name="influxdb",
    title="InfluxDB",
    summary="Statistics and polls, into InfluxDB.",
    address_form="URL",
    address_help="An InfluxDB server.",
    load=_influxdb,
    takes_backfill=True,
)

ALL = (ELASTICSEARCH, GRAPHITE, INFLUXDB)


def configured(settings: "Settings") -> list[ServerSink]:
    """Those whose server the settings name."""
    return [sink for sink in ALL if getattr(settings, sink.name)]
