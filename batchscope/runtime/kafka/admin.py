"""Creates and describes the topics."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, TypeVar

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, ConfigResource, TopicDescription  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from batchscope.runtime.kafka import client, rights, security
from batchscope.runtime.kafka.rights import Right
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
    # The groups whose members or offsets it looks at.
    describe: Sequence[str] = ()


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
    if topic in (topics.LEDGER, topics.JOB_HOURS):
        return settings.ledger_topic_days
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


def may_have_acls(admin: AdminClient, settings: Settings) -> bool:
    """False only if a broker says that it runs no authorizer. One that does seldom lets this user ask."""
    timeout = settings.kafka_timeout_seconds
    try:
        broker = ConfigResource("broker", str(admin.describe_cluster(request_timeout=timeout).result().nodes[0].id))
        config = admin.describe_configs([broker], request_timeout=timeout)[broker].result()
    except KafkaException:
        return True
    return "authorizer.class.name" not in config or bool(config["authorizer.class.name"].value)


def ensure_topics(settings: Settings, *needs: Needs) -> Layout:
    """Create the topics that are missing. Existing ones are left as the site has them.

    With `needs`, the topics that are hidden from this user are passed over, and so are those new in this release that
    it does not use. Without, every one must be visible. A lack that an upgrade brought raises Unavailable.
    """
    used = {topic for each in needs for topic in (*each.read, *each.write)} if needs else set(topics.ALL)
    admin = connect(settings)

    def look() -> Survey:
        found, missing = survey(admin, settings)
        return Survey(found, [topic for topic in missing if topic in used or topic.name not in rights.NEW_TOPICS])

    with client.reaching(settings):
        found, missing = look()
        if missing and settings.kafka_create_topics:
            _create(admin, missing, settings)
            # A new topic takes a moment to reach every broker.
            deadline = time.monotonic() + settings.kafka_timeout_seconds
            while missing and time.monotonic() < deadline:
                time.sleep(0.05)
                found, missing = look()
        if missing:
            fix = "Have an administrator run `batchscope setup`."
            raise Unavailable(f"topic {missing[0].full_name(settings.prefix)}", "it does not exist", fix)
        lacked = [right for each in needs for right in _lacked(admin, settings, each, found)]
        if not needs:
            lacked = [Right("Describe", "topic", topic.name) for topic in topics.ALL if topic not in found]
        if lacked:
            raise rights.lacking(settings, list(dict.fromkeys(lacked)))
    return Layout(
        _Visible(settings, {topic: len(description.partitions) for topic, description in found.items()}),
        _Visible(settings, {topic: str(description.topic_id) for topic, description in found.items()}),
    )


def _lacked(
    admin: AdminClient, settings: Settings, needs: Needs, found: Mapping[Topic, TopicDescription]
) -> Iterator[Right]:
    for operation, used in {"Read": needs.read, "Write": needs.write}.items():
        for topic in used:
            if topic not in found or not _allows(found[topic].authorized_operations, operation):
                yield Right(operation, "topic", topic.name)
    if needs.group and not _allowed_on_group(admin, settings, needs.group, "Read"):
        yield Right("Read", "group", needs.group)
    for group in needs.describe:
        if not _allowed_on_group(admin, settings, group, "Describe"):
            yield Right("Describe", "group", group)


def _allowed_on_group(admin: AdminClient, settings: Settings, group: str, operation: str) -> bool:
    name, timeout = client.group_name(settings, group), settings.kafka_timeout_seconds
    answer = admin.describe_consumer_groups([name], include_authorized_operations=True, request_timeout=timeout)[name]
    if failure := answer.exception():
        # Any other failure, such as a coordinator that is still loading, is for the group's own client to wait out.
        return bool(failure.args[0].code() != KafkaError.GROUP_AUTHORIZATION_FAILED)
    return _allows(answer.result().authorized_operations, operation)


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


def _create(admin: AdminClient, missing: list[Topic], settings: Settings) -> None:
    new = [_new_topic(topic, settings) for topic in missing]
    for name, created in admin.create_topics(new, request_timeout=settings.kafka_timeout_seconds).items():
        try:
            created.result()
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() < 0 or error.code() == KafkaError.REQUEST_TIMED_OUT:
                raise
            if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                cause = f"it does not exist, and {security.who(settings)} lacks the right Create on it"
                refuse = Unavailable if all(topic.name in rights.NEW_TOPICS for topic in missing) else Forbidden
                raise refuse(f"topic {name}", cause, "Have an administrator run `batchscope setup`.") from failure
            if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                fix = "Check kafka_replication, or have an administrator run `batchscope setup`."
                raise BatchscopeError(f"topic {name}", f"cannot create it ({error.str()})", fix) from failure
