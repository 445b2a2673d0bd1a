"""What consumer groups show from outside: which release their members run, and how far they have read."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from confluent_kafka import KafkaError, KafkaException

from batchscope.runtime.kafka import admin, client, security
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import Forbidden

# Release 0.1.0 gave every client this id. Its readers refuse what they do not know, and later ones wait.
FIRST_RELEASE_CLIENT_ID = "batchscope"


def runs_only_this_release(settings: Settings, group: str) -> bool:
    """Whether the group has members, and none of release 0.1.0. Raises Unavailable, or Forbidden without Describe."""
    ids = _client_ids(settings, [group])
    return bool(ids) and FIRST_RELEASE_CLIENT_ID not in ids


def runs_first_release(settings: Settings, groups: Sequence[str]) -> bool:
    """Whether any of the groups has a member of release 0.1.0. Raises as `runs_only_this_release` does."""
    return FIRST_RELEASE_CLIENT_ID in _client_ids(settings, groups)


def offsets(settings: Settings, group: str, topic: str, partitions: int) -> list[int]:
    """The group's offset in each partition: 0 if it has none, or if this user may not describe the group."""
    try:
        _client_ids(settings, [group])
    except Forbidden:
        return [0] * partitions
    # Not with the admin client, in which librdkafka crashes if the group's coordinator has just moved.
    with closing(Reader(settings, group)) as reader:
        return [reader.committed(topic, number) for number in range(partitions)]


def notes(settings: Settings, group: str, partitions: Mapping[str, int]) -> dict[str, set[str]]:
    """By topic, the metadata that the group has committed. Raises as `runs_only_this_release` does."""
    # A consumer that lacks the right would only time out.
    _client_ids(settings, [group])
    with closing(Reader(settings, group)) as reader:
        return {topic: reader.notes(topic, count) for topic, count in partitions.items()}


def _client_ids(settings: Settings, groups: Sequence[str]) -> set[str]:
    connection = admin.connect(settings)
    names = [client.group_name(settings, group) for group in groups]
    answers = connection.describe_consumer_groups(names, request_timeout=settings.kafka_timeout_seconds)
    ids: set[str] = set()
    with client.reaching(settings):
        for name, answer in answers.items():
            try:
                ids.update(member.client_id for member in answer.result().members)
            except KafkaException as failure:
                if failure.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                    raise security.lacking(settings, "Describe", f"group {name}") from failure
                if failure.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
                    raise
    return ids
