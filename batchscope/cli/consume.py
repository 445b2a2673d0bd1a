"""`batchscope consume`."""

from batchscope.cli import options

app = options.group("Write Kafka's topics to a server. Start more of a kind to share the work.")


@app.command("elasticsearch")
def to_elasticsearch(
    elasticsearch: options.Elasticsearch = None,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Everything, into Elasticsearch or OpenSearch."""
    from batchscope.consumers import store, subscription
    from batchscope.stores.elasticsearch.store import ElasticsearchStore

    settings = options.start_service(config, elasticsearch=elasticsearch, kafka=kafka, prefix=prefix)
    options.answer_probes(settings)
    options.keep_checking_elasticsearch(settings)
    subscription.consume(
        settings, "elasticsearch", store.TOPICS, store.StoreSink(ElasticsearchStore(settings), settings)
    )
    options.finish(service=True)


@app.command("graphite")
def to_graphite(
    graphite: options.Graphite = None,
    backfill: options.Backfill = None,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Statistics and polls, into Graphite."""
    from batchscope.consumers import subscription
    from batchscope.consumers.graphite.sink import GraphiteSink
    from batchscope.schemas import topics

    settings = options.start_service(config, graphite=graphite, backfill=backfill, kafka=kafka, prefix=prefix)
    options.answer_probes(settings)
    subscription.consume(settings, "graphite", (topics.STATISTICS, topics.POOL_POINTS), GraphiteSink(settings))
    options.finish(service=True)


@app.command("influxdb")
def to_influxdb(
    influxdb: options.Influxdb = None,
    backfill: options.Backfill = None,
    kafka: options.Kafka = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Statistics and polls, into InfluxDB."""
    from batchscope.consumers import subscription
    from batchscope.consumers.influxdb.sink import InfluxSink
    from batchscope.schemas import topics

    settings = options.start_service(config, influxdb=influxdb, backfill=backfill, kafka=kafka, prefix=prefix)
    options.answer_probes(settings)
    subscription.consume(settings, "influxdb", (topics.STATISTICS,), InfluxSink(settings))
    options.finish(service=True)
