"""Reads Kafka and Elasticsearch as another team's program would, with none of batchscope's code."""

import io
import json

import fastavro
import httpx
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from fastavro.schema import fingerprint, to_parsing_canonical_form

from tests.support.processes import eventually
from tests.support.release import REPOSITORY, release_folder


def frozen_schemas(tree):
    return {path.name: json.loads(path.read_bytes()) for path in (tree / "schemas/avro/frozen").glob("*.avsc")}


def _consumer(site, group):
    group_id = f"{site.prefix}.{group}"
    options = {"enable.auto.commit": False, "enable.partition.eof": True, "fetch.wait.max.ms": 20}
    return Consumer(
        {"bootstrap.servers": site.env["BATCHSCOPE_KAFKA"], "group.id": group_id, "log_level": 0, **options}
    )


def _partitions(site, topic):
    count = int(site.env["BATCHSCOPE_KAFKA_PARTITIONS"])
    return [TopicPartition(f"{site.prefix}.{topic}.v1", number, OFFSET_BEGINNING) for number in range(count)]


def messages(site, topic):
    """Each key and record of a public topic, as a subscriber gets it who was compiled against the release's schema."""
    name = topic.replace("-", "_")
    reader = frozen_schemas(release_folder())[f"{name}.1.avsc"]
    writers = {
        b"\xc3\x01" + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")): schema
        for schema in frozen_schemas(REPOSITORY).values()
    }
    consumer, found = _consumer(site, "subscriber"), []
    try:
        consumer.assign(partitions := _partitions(site, topic))
        remaining = {each.partition for each in partitions}
        while remaining:
            message = consumer.poll(30)
            assert message is not None, f"{topic} does not answer"
            if error := message.error():
                assert error.code() == KafkaError._PARTITION_EOF, error
                remaining.discard(message.partition())
            else:
                header, body = message.value()[:10], io.BytesIO(message.value()[10:])
                key = message.key() and message.key().decode()
                found.append((key, fastavro.schemaless_reader(body, writers[header], reader)))
    finally:
        consumer.close()
    return found


def unread(site, group, *topics):
    """How many messages of these topics the group has not committed."""
    consumer = _consumer(site, group)
    try:
        committed = consumer.committed([each for topic in topics for each in _partitions(site, topic)], timeout=30)
        return sum(consumer.get_watermark_offsets(each, timeout=30)[1] - max(each.offset, 0) for each in committed)
    finally:
        consumer.close()


def wait_until_read(site, group, *topics):
    def caught_up():
        assert unread(site, group, *topics) == 0, f"{group} lags on one of {topics}"

    eventually(caught_up, 180)


def documents(site, collection):
    """By id."""
    indices = f"{site.env['BATCHSCOPE_ELASTICSEARCH']}/{site.prefix}-{collection}-v1*"
    httpx.post(f"{indices}/_refresh", timeout=60)
    answer = httpx.get(f"{indices}/_search", params={"size": 10_000}, timeout=60)
    assert answer.status_code == 200, answer.text
    hits = answer.json()["hits"]["hits"]
    assert len(hits) < 10_000
    return {hit["_id"]: hit["_source"] for hit in hits}
