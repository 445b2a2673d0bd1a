"""`batchscope refill`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from batchscope.cli import options

if TYPE_CHECKING:
    from batchscope.runtime.settings import Settings
    from batchscope.schemas.stream import Sink
    from batchscope.schemas.topics import Topic

app = options.group("Rebuild a server from what Kafka still holds, and exit. The consumers can keep running.")


@app.command("elasticsearch")
def to_elasticsearch(
    elasticsearch: options.Elasticsearch = None,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Everything, into Elasticsearch or OpenSearch."""
    import logging
    from contextlib import closing

    from batchscope.consumers import store
    from batchscope.consumers.condor import ads
    from batchscope.stores.elasticsearch.store import ElasticsearchStore

    settings = options.start(config, elasticsearch=elasticsearch, kafka=kafka, prefix=prefix)
    # That a newer poll is stored is no news here.
    ads.log.setLevel(logging.WARNING)
    with closing(ElasticsearchStore(settings)) as server:
        server.check()
        try:
            _refill(settings, store.TOPICS, lambda: store.StoreSink(ElasticsearchStore(settings), settings))
        finally:
            ads.force_reload(server)


@app.command("graphite")
def to_graphite(
    graphite: options.Graphite = None,
    backfill: options.Backfill = None,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Statistics and polls, into Graphite."""
    from batchscope.consumers.graphite.sink import GraphiteSink
    from batchscope.schemas import topics

    settings = options.start(config, graphite=graphite, backfill=backfill, kafka=kafka, prefix=prefix)
    _refill(settings, (topics.STATISTICS, topics.POOL_POINTS), lambda: GraphiteSink(settings))


@app.command("influxdb")
def to_influxdb(
    influxdb: options.Influxdb = None,
    backfill: options.Backfill = None,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Statistics and polls, into InfluxDB."""
    from batchscope.consumers.influxdb.sink import InfluxSink
    from batchscope.schemas import topics

    settings = options.start(config, influxdb=influxdb, backfill=backfill, kafka=kafka, prefix=prefix)
    _refill(settings, (topics.STATISTICS,), lambda: InfluxSink(settings))


def _refill(settings: "Settings", subscribed: "Sequence[Topic]", new_sink: "Callable[[], Sink]") -> None:
    from datetime import UTC, datetime

    from batchscope.consumers.refill import refill
    from batchscope.schemas.topics import ADS

    width = max(len(topic.full_name(settings.prefix)) for topic in subscribed)
    for reach in refill(settings, subscribed, new_sink):
        line = "empty"
        if reach.since is not None:
            line = f"{reach.messages:,} messages, back to {datetime.fromtimestamp(reach.since, UTC):%Y-%m-%dT%H:%M:%SZ}"
        if reach.topic is ADS and reach.messages:
            line += " (only the last polls are needed)"
        elif reach.is_cut:
            line += " (Kafka has deleted older ones)"
        print(f"{reach.topic.full_name(settings.prefix):{width}}  {line}", flush=True)
    options.finish(service=False)
