import pytest
from confluent_kafka import Producer

from batchscope.runtime.kafka import admin, client
from batchscope.runtime.kafka.publisher import KafkaDestination
from batchscope.schemas import topics
from batchscope.schemas.errors import BatchscopeError
from tests.support.minutes import Sample, batch_of

BATCH = batch_of(Sample(("c", "1", "0", "n1", "0"), 60, "task.rss_bytes", 1))


def test_a_position_is_saved_only_after_the_broker_has_the_records(kafka, deploy, tmp_path):
    site = deploy(kafka=kafka.bootstrap, data=tmp_path)
    destination = KafkaDestination(site.settings, retry=False)
    destination.connect()
    destination.checkpoint([BATCH], {"file": "1"})
    site.limit_message_bytes(topics.SAMPLES, 70)
    with pytest.raises(BatchscopeError, match="rejected"):
        destination.checkpoint([BATCH], {"file": "2"})
    assert destination.saved("file") == "1"
    assert len(site.records(topics.SAMPLES)) == 1


def test_keys_land_where_a_plain_librdkafka_producer_puts_them(kafka, deploy):
    site = deploy(kafka=kafka.bootstrap)
    admin.ensure_topics(site.settings)
    plain = Producer({"bootstrap.servers": kafka.bootstrap, "log_level": 0})
    landed = {}
    for node in range(20):
        plain.produce(
            topics.SAMPLES.full_name(site.prefix),
            key=f"c/n{node}",
            on_delivery=lambda _, message: landed.update({message.key(): message.partition()}),
        )
    assert plain.flush(30) == 0
    assert len(landed) == 20
    assert landed == {key: client.partition_for(key, 3) for key in landed}


def test_a_record_too_large_for_any_message_becomes_a_dead_letter(kafka, deploy):
    site = deploy(kafka=kafka.bootstrap)
    destination = KafkaDestination(site.settings, retry=False)
    destination.connect()
    huge = batch_of(Sample(("c", "1", "0", "n1", "0"), 60, "task.rss_bytes", 1, origin="x" * 1_000_000))
    destination.checkpoint([huge, BATCH], {})
    assert len(site.records(topics.SAMPLES)) == 1
    [letter] = site.records(topics.DEAD_LETTERS)
    assert "does not fit a message" in letter.reason
