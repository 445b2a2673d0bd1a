"""`batchscope refill`."""

from pathlib import Path

from batchscope.cli import options, sink_commands
from batchscope.consumers.sinks import ServerSink

app = options.group("Rebuild a server from what Kafka still holds, and exit. The consumers can keep running.")


def _refill(sink: ServerSink, config: Path | None, **flags: object) -> None:
    from datetime import UTC, datetime

    from batchscope.consumers.refill import refill
    from batchscope.schemas.topics import ADS

    driver = sink.load()
    settings = options.start(config, **flags)
    width = max(len(topic.full_name(settings.prefix)) for topic in driver.topics)
    with driver.around_refill(settings):
        for reach in refill(settings, driver.topics, lambda: driver.open(settings)):
            line = "empty"
            if reach.since is not None:
                since = datetime.fromtimestamp(reach.since, UTC)
                line = f"{reach.messages:,} messages, back to {since:%Y-%m-%dT%H:%M:%SZ}"
            if reach.topic is ADS and reach.messages:
                line += " (only the last polls are needed)"
            elif reach.is_cut:
                line += " (Kafka has deleted older ones)"
            print(f"{reach.topic.full_name(settings.prefix):{width}}  {line}", flush=True)
    options.finish(service=False)


sink_commands.add(app, _refill)
