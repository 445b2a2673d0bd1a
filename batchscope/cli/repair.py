"""`batchscope repair`."""

from typing import Annotated

from typer import Option

from batchscope.cli import options


def repair(
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    kafka: Annotated[str | None, Option(metavar="HOST:PORT", help="Send them to the workers of these brokers.")] = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Make every job's record anew from what the store holds, and correct HTCondor's documents. Safe to repeat.

    With --kafka it reads Elasticsearch, and the workers do the rest. Without, it works as `run` does.
    """
    from contextlib import closing

    from batchscope import embedded
    from batchscope.migration import documents, source
    from batchscope.producers import stored
    from batchscope.runtime.kafka.publisher import KafkaDestination
    from batchscope.runtime.pump import pump
    from batchscope.schemas.errors import WrongUsage
    from batchscope.stores import progress
    from batchscope.stores.opening import open_store

    settings = options.start_service(config, data=data, elasticsearch=elasticsearch, kafka=kafka, prefix=prefix)
    if kafka and not settings.elasticsearch:
        raise WrongUsage("--kafka", "there is no store to read the jobs from", "Add --elasticsearch URL.")
    with closing(open_store(settings)) as store:
        facts = source.read(store, [*stored.EVERYTHING, stored.REVISIONS], progress.Progress(), save=lambda: None)
        if kafka:
            destination = KafkaDestination(settings, retry=False)
            destination.connect()
            pump([facts], destination, settings.publish_seconds)
        else:
            embedded.run(settings, lambda _: [facts], embedded.server_sinks(settings))
    documents.repair(settings)
    options.finish(service=False)
