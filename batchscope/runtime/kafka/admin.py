"""Creates and describes the topics."""

import time
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from batchscope.runtime.kafka import client
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.errors import BatchscopeError
from batchscope.schemas.topics import Topic

# Long enough for a healthy broker, and short enough that a wrong address is reported while someone still watches.
FIRST_CONTACT_SECONDS = 5


@dataclass(frozen=True)
class Layout:
    """The topics as they exist on the brokers."""

    partitions: dict[Topic, int]
    # Changes when a topic is deleted and made again, which voids every offset that was noted for it.
    ids: dict[Topic, str]


def retention_days(topic: Topic, settings: Settings) -> float | None:
    if topic.retention_days is None:
        return None
    return topic.retention_days + (settings.horizon_days if topic.outlasts_horizon else 0)


def ensure_topics(settings: Settings) -> Layout:
    """Create the topics that are missing. Existing ones are left as the site has them."""
    admin = AdminClient(client.config(settings))
    names = {topic.full_name(settings.prefix): topic for topic in topics.ALL}
    with client.reaching(settings):
        existing = admin.list_topics(timeout=min(FIRST_CONTACT_SECONDS, settings.kafka_timeout_seconds)).topics
        missing = [_new_topic(topic, settings) for name, topic in names.items() if name not in existing]
        if missing:
            _create(admin, missing, settings)
        return _describe(admin, names, settings)


def _new_topic(topic: Topic, settings: Settings) -> NewTopic:
    days = retention_days(topic, settings)
    config = {
        # Never compacted: a stalled worker can log old state after its successor, and compaction would keep that.
        "cleanup.policy": "delete",
        "retention.ms": "-1" if days is None else str(round(days * 86_400_000)),
        "retention.bytes": "-1",
    }
    name = topic.full_name(settings.prefix)
    return NewTopic(name, settings.kafka_partitions, settings.kafka_replication or -1, config=config)


def _create(admin: AdminClient, missing: list[NewTopic], settings: Settings) -> None:
    for name, created in admin.create_topics(missing, request_timeout=settings.kafka_timeout_seconds).items():
        try:
            created.result()
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() < 0 or error.code() == KafkaError.REQUEST_TIMED_OUT:
                raise
            if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                fix = "Check kafka_replication, or have an administrator run `batchscope topics`."
                raise BatchscopeError(f"topic {name}", f"cannot create it ({error.str()})", fix) from failure


def _describe(admin: AdminClient, names: dict[str, Topic], settings: Settings) -> Layout:
    deadline = time.monotonic() + settings.kafka_timeout_seconds
    while True:
        asked = admin.describe_topics(TopicCollection(list(names)), request_timeout=settings.kafka_timeout_seconds)
        try:
            found = {names[name]: answer.result() for name, answer in asked.items()}
        except KafkaException as failure:
            # A new topic takes a moment to reach every broker.
            if failure.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
        else:
            partitions = {topic: len(description.partitions) for topic, description in found.items()}
            return Layout(partitions, {topic: str(description.topic_id) for topic, description in found.items()})
