"""Creates and describes the topics."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, TypeVar

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, TopicDescription  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from batchscope.runtime.kafka import client, security
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.errors import BatchscopeError, Forbidden, Unavailable
from batchscope.schemas.topics import Topic

# Long enough for a healthy broker, and short enough that a wrong address is reported while someone still watches.
FIRST_CONTACT_SECONDS = 5

Value = TypeVar("Value")


@dataclass(frozen=True)
class Needs:
    """What a command checks at its start, so that a missing right is named before it is missed."""

    read: Sequence[Topic] = ()
    write: Sequence[Topic] = ()
    # The consumer group that it joins.
    group: str | None = None


class _Visible(dict[Topic, Value]):
    """Has the topics that this user may describe. Another is an error only for a command that uses it."""

    def __init__(self, settings: Settings, values: Mapping[Topic, Value]) -> None:
        super().__init__(values)
        self._settings = settings

    def __missing__(self, topic: Topic) -> Value:
        raise security.lacking(self._settings, "Write", f"topic {topic.full_name(self._settings.prefix)}")


@dataclass(frozen=True)
class Layout:
    """The topics as they exist on the brokers."""

    partitions: dict[Topic, int]
    # Changes when a topic is deleted and made again, which voids every offset that was noted for it.
    ids: dict[Topic, str]


class Survey(NamedTuple):
    """A topic in neither is hidden from this user, whether it exists or not."""

    found: dict[Topic, TopicDescription]
    missing: list[Topic]


def retention_days(topic: Topic, settings: Settings) -> float | None:
    if topic.retention_days is None:
        return None
    return topic.retention_days + (settings.horizon_days if topic.outlasts_horizon else 0)


def connect(settings: Settings) -> AdminClient:
    """A client that a broker has let in. Raises Unavailable only if waiting may help."""
    admin = AdminClient(client.config(settings))
    answer = admin.describe_cluster(request_timeout=min(FIRST_CONTACT_SECONDS, settings.kafka_timeout_seconds))
    while not answer.done():
        admin.poll(0.01)
    if failure := answer.exception():
        cause = f"no broker answered ({failure.args[0].str()})"
        raise security.wrong_protocol(settings) or client.unavailable(settings, cause)
    return admin


def survey(admin: AdminClient, settings: Settings) -> Survey:
    names = {topic.full_name(settings.prefix): topic for topic in topics.ALL}
    asked = admin.describe_topics(
        TopicCollection(list(names)), include_authorized_operations=True, request_timeout=settings.kafka_timeout_seconds
    )
    result = Survey({}, [])
    for name, answer in asked.items():
        try:
            result.found[names[name]] = answer.result()
        except KafkaException as failure:
            if failure.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                result.missing.append(names[name])
            elif failure.args[0].code() != KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise
    return result


def ensure_topics(settings: Settings, needs: Needs | None = None) -> Layout:
    """Create the topics that are missing. Existing ones are left as the site has them.

    With `needs`, the topics that are hidden from this user are passed over. Without, every one must be visible.
    """
    admin = connect(settings)
    with client.reaching(settings):
        found, missing = survey(admin, settings)
        if missing and settings.kafka_create_topics:
            _create(admin, [_new_topic(topic, settings) for topic in missing], settings)
            # A new topic takes a moment to reach every broker.
            deadline = time.monotonic() + settings.kafka_timeout_seconds
            while missing and time.monotonic() < deadline:
                time.sleep(0.05)
                found, missing = survey(admin, settings)
        if missing:
            fix = "Have an administrator run `batchscope setup`, with kafka_create_topics true."
            raise Unavailable(f"topic {missing[0].full_name(settings.prefix)}", "it does not exist", fix)
        _check_topic_rights(settings, needs, found)
        if needs and needs.group:
            _check_group_right(admin, settings, client.group_name(settings, needs.group))
    return Layout(
        _Visible(settings, {topic: len(description.partitions) for topic, description in found.items()}),
        _Visible(settings, {topic: str(description.topic_id) for topic, description in found.items()}),
    )


def _check_topic_rights(settings: Settings, needs: Needs | None, found: Mapping[Topic, TopicDescription]) -> None:
    wanted = {"Read": needs.read, "Write": needs.write} if needs else {"Describe": topics.ALL}
    for right, used in wanted.items():
        for topic in used:
            if topic not in found or not _allows(found[topic].authorized_operations, right):
                raise security.lacking(settings, right, f"topic {topic.full_name(settings.prefix)}")


def _check_group_right(admin: AdminClient, settings: Settings, group: str) -> None:
    timeout = settings.kafka_timeout_seconds
    answer = admin.describe_consumer_groups([group], include_authorized_operations=True, request_timeout=timeout)[group]
    if failure := answer.exception():
        # Any other failure, such as a coordinator that is still loading, is for the group's own client to wait out.
        allowed = failure.args[0].code() != KafkaError.GROUP_AUTHORIZATION_FAILED
    else:
        allowed = _allows(answer.result().authorized_operations, "Read")
    if not allowed:
        raise security.lacking(settings, "Read", f"group {group}")


def _allows(operations: Sequence[Enum] | None, right: str) -> bool:
    """A broker that does not list the operations is left to refuse for itself."""
    return not operations or any(operation.name in (right.upper(), "ALL") for operation in operations)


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
            if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                cause = f"it does not exist, and {security.who(settings)} lacks the right Create on it"
                raise Forbidden(f"topic {name}", cause, "Have an administrator run `batchscope setup`.") from failure
            if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                fix = "Check kafka_replication, or have an administrator run `batchscope setup`."
                raise BatchscopeError(f"topic {name}", f"cannot create it ({error.str()})", fix) from failure
