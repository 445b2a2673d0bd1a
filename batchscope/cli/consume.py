"""`batchscope consume`."""

from contextlib import nullcontext
from pathlib import Path

from batchscope.cli import options, sink_commands
from batchscope.consumers.sinks import ELASTICSEARCH, ServerSink

app = options.group("Write Kafka's topics to a server. Start more of a kind to share the work.")


def _consume(sink: ServerSink, config: Path | None, **flags: object) -> None:
    from batchscope.consumers import subscription
    from batchscope.migration import kafka as migration
    from batchscope.runtime import health

    driver = sink.load()
    settings = options.start_service(config, **flags)
    options.answer_probes(settings)
    if driver.probe and settings.health_port is not None:
        health.keep_checking(driver.probe(settings))
    opened = driver.open(settings)
    with migration.beside(settings) if sink is ELASTICSEARCH else nullcontext():
        subscription.consume(settings, sink.name, driver, opened, sink.place(settings))
    options.finish(service=True)


sink_commands.add(app, _consume)
