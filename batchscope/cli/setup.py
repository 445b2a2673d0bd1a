"""`batchscope setup`."""

from batchscope.cli import options


def setup(
    kafka: options.Kafka = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Create the topics and index templates. Safe to repeat."""
    from contextlib import closing
    from dataclasses import replace

    from batchscope.runtime.kafka import admin, rights

    settings = options.start(config, kafka=kafka, elasticsearch=elasticsearch, prefix=prefix)
    # First, so that it also shows when the new topics are hidden from this user.
    if admin.may_have_acls(admin.connect(settings), settings):
        print(rights.listing(settings), flush=True)
    layout = admin.ensure_topics(replace(settings, kafka_create_topics=True))
    print(f"Kafka has the {len(layout.partitions)} topics {settings.prefix}.*")
    if settings.elasticsearch and not settings.elasticsearch_templates:
        print("Elasticsearch's templates are left to the site, as elasticsearch_templates is false")
    elif settings.elasticsearch:
        from batchscope.consumers.store import COLLECTIONS
        from batchscope.stores.elasticsearch.store import ElasticsearchStore

        with closing(ElasticsearchStore(settings)) as store:
            store.install(COLLECTIONS)
        print(f"Elasticsearch has the templates {settings.prefix}-*")
