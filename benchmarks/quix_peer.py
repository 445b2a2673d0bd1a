"""Per-minute statistics in Quix Streams, at its defaults. It runs in a venv of its own, without batchscope.

Usage: quix_peer.py (samples | hosts) BROKER GROUP INPUT OUTPUT SCHEMA
"""

import io
import json
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import fastavro
from quixstreams import Application  # type: ignore[import-not-found]
from quixstreams.dataframe.windows import Count, Max, Min, Sum  # type: ignore[import-not-found]

MINUTE = timedelta(minutes=1)
AVRO_HEADER_BYTES = 10

Statistics = dict[str, list[float]]


def samples(app: Any, topic: str, _schema: str) -> Any:
    """One sample a message, in JSON, keyed by its series."""
    frame = app.dataframe(app.topic(topic, timestamp_extractor=lambda value, *_: value["second"] * 1000))
    return frame.tumbling_window(MINUTE).agg(count=Count(), min=Min("value"), max=Max("value"), sum=Sum("value"))


def hosts(app: Any, topic: str, schema_file: str) -> Any:
    """batchscope's own messages. One reducer spares Quix forty aggregators."""
    schema = fastavro.parse_schema(json.loads(Path(schema_file).read_bytes()))

    def decode(message: bytes) -> Any:
        batch: Any = fastavro.schemaless_reader(io.BytesIO(message[AVRO_HEADER_BYTES:]), schema, None)
        return batch["series"][0]

    def first(series: Any) -> Statistics:
        return {name: [1, value, value, value] for name, (value,) in series["values"].items()}

    def add(so_far: Statistics, series: Any) -> Statistics:
        for name, (value,) in series["values"].items():
            count, lowest, highest, summed = so_far[name]
            so_far[name] = [count + 1, min(lowest, value), max(highest, value), summed + value]
        return so_far

    frame = app.dataframe(app.topic(topic, value_deserializer="bytes")).apply(decode)
    frame = frame.set_timestamp(lambda series, *_: series["seconds"][0] * 1000)
    return frame.tumbling_window(MINUTE).reduce(reducer=add, initializer=first)


def main(kind: str, broker: str, group: str, source: str, target: str, schema_file: str) -> None:
    app = Application(broker_address=broker, consumer_group=group, auto_offset_reset="earliest")
    windows = {"samples": samples, "hosts": hosts}[kind](app, source, schema_file)
    # Only closed windows go out, which is the cheaper of its two ways. batchscope also publishes open minutes.
    results = windows.final().apply(lambda window, key, *_: {**window, "key": key.decode()}, metadata=True)
    results.to_topic(app.topic(target))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
