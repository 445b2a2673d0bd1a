"""Prints each user's finished jobs and core-hours from the `jobs` topic. Needs only confluent-kafka and fastavro."""

import argparse
import io
import json
import sys
from collections import Counter
from pathlib import Path
from urllib.request import urlopen

import fastavro
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from fastavro.schema import fingerprint, to_parsing_canonical_form

# The topic's schema, so that this file works alone. jobs.avsc describes the fields.
FIELDS = [
    ("string", "id"),
    ("long", "revision"),
    ("boolean", "in_totals"),
    ("string", "cluster scheduler job status"),
    (["null", "long"], "run"),
    (["null", "string"], "user group account partition"),
    (["null", "long"], "submitted_at started_at ended_at exit_code exit_signal"),
    (["null", "double"], "request_cpus request_gpus request_memory_bytes wall_seconds cpu_seconds peak_memory_bytes"),
    (["null", "double"], "queue_wait_seconds core_hours gpu_hours cpu_efficiency memory_efficiency"),
    (["null", "double"], "badput_core_hours wasted_core_hours"),
]
SCHEMA = {
    "type": "record",
    "name": "batchscope.v1.FinishedJob",
    "fields": [{"name": name, "type": kind} for kind, names in FIELDS for name in names.split()],
}


def load_schemas(folder):
    """Every version of the topic's schema, by the header that its messages start with."""
    schemas = {}
    for schema in [SCHEMA, *(json.loads(path.read_bytes()) for path in folder.glob("jobs.*.avsc"))]:
        digest = fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")
        schemas[b"\xc3\x01" + bytes.fromhex(digest)] = fastavro.parse_schema(schema)
    return schemas


def decode(value, schemas, registry):
    header = value[:5] if value.startswith(b"\0") else value[:10]
    if header not in schemas:
        # Stop rather than skip: totals that lack some jobs look just like right ones.
        if not (registry and header.startswith(b"\0")):
            sys.exit(f"No schema for the header {header.hex()}. Give newer --schemas, or --registry.")
        with urlopen(f"{registry}/schemas/ids/{int.from_bytes(header)}", timeout=30) as answer:
            schemas[header] = fastavro.parse_schema(json.loads(json.load(answer)["schema"]))
    return fastavro.schemaless_reader(io.BytesIO(value[len(header) :]), schemas[header])


def keep_best(best, job):
    """A higher revision replaces what was known. An equal one is a repeat, and a lower one is stale."""
    if job["id"] not in best or job["revision"] > best[job["id"]]["revision"]:
        best[job["id"]] = job


def print_totals(best):
    jobs, core_hours = Counter(), Counter()
    for job in best.values():
        if job["in_totals"]:
            jobs[job["user"]] += 1
            core_hours[job["user"]] += job["core_hours"] or 0
    for user, hours in core_hours.most_common():
        print(json.dumps({"user": user, "jobs": jobs[user], "core_hours": hours}), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kafka", default="localhost:9092", help="brokers, comma-separated")
    parser.add_argument("--topic", default="batchscope.jobs.v1")
    parser.add_argument("--schemas", type=Path, default=Path(), help="a folder with a later release's jobs.*.avsc")
    parser.add_argument("--registry", help="URL of the schema registry, if the site has one")
    parser.add_argument("-X", action="append", default=[], metavar="NAME=VALUE", help="a librdkafka setting")
    options = parser.parse_args()
    schemas = load_schemas(options.schemas)

    # The state is in memory, so each start reads the whole topic. Commit offsets only once your own state is saved.
    config = {"bootstrap.servers": options.kafka, "group.id": "example", "enable.auto.commit": False}
    consumer = Consumer(config | {"enable.partition.eof": True} | dict(each.split("=", 1) for each in options.X))
    topic = consumer.list_topics(options.topic, timeout=10).topics[options.topic]
    if topic.error:
        raise KafkaException(topic.error)
    unread, best = set(topic.partitions), {}
    consumer.assign([TopicPartition(options.topic, partition, OFFSET_BEGINNING) for partition in unread])
    while unread:
        if (message := consumer.poll(1)) is None:
            continue
        if not message.error():
            keep_best(best, decode(message.value(), schemas, options.registry))
        elif message.error().code() == KafkaError._PARTITION_EOF:
            unread.discard(message.partition())
        else:
            raise KafkaException(message.error())
    consumer.close()
    print_totals(best)


if __name__ == "__main__":
    try:
        main()
    except KafkaException as error:
        sys.exit(f"Kafka: {error.args[0].str()}. Check --kafka, --topic and -X.")
    except OSError as error:
        sys.exit(f"{error}. Check --registry and --schemas.")
