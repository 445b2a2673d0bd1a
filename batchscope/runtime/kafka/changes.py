"""Notices what was done to the topics behind the pipeline's back."""

import logging
import time
from collections.abc import Collection, Mapping
from contextlib import suppress

from batchscope.runtime.kafka import admin, client, groups
from batchscope.runtime.kafka.admin import Layout
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BatchscopeError, Unavailable
from batchscope.schemas.topics import Topic

log = logging.getLogger(__name__)

FIXED = "State lives with its partition, so the number is fixed: start again under a new prefix."
_NOTE = "partitions="


class Watch:
    """Neither Kafka client reports a topic that is made again or grows, and their offsets and keys then mislead."""

    def __init__(self, settings: Settings, layout: Layout, used: Collection[Topic]) -> None:
        self._settings, self._layout, self._used = settings, layout, used
        self._checked_at = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._checked_at > self._settings.kafka_session_seconds

    def check(self) -> None:
        """Also raises if the login is refused. An outage is for the caller's own clients to wait out."""
        with suppress(Unavailable), client.reaching(self._settings):
            self._compare(admin.survey(admin.connect(self._settings), self._settings))
        self._checked_at = time.monotonic()

    def _compare(self, now: admin.Survey) -> None:
        for topic in self._used:
            name, found = topic.full_name(self._settings.prefix), now.found.get(topic)
            if topic in now.missing:
                log.warning("topic %s: it no longer exists. Run `batchscope setup`.", name)
            elif found and str(found.topic_id) != self._layout.ids[topic]:
                fix = "Start this process again. What the old topic held that was not yet read is lost: send it again."
                raise BatchscopeError(f"topic {name}", "it was deleted and made again", fix)
            elif found and len(found.partitions) != self._layout.partitions[topic]:
                raise grown(name, self._layout.partitions[topic])


def grown(topic: str, before: int) -> BatchscopeError:
    fix = "Start this process again. If a worker's state depends on the topic, it will then ask for a new prefix."
    return BatchscopeError(f"topic {topic}", f"partitions were added to the {before} that it had", fix)


def note(partitions: int) -> str:
    """What a worker commits with each offset, since Kafka does not remember how many partitions a topic had."""
    # confluent-kafka reads it back as a C string that librdkafka does not end, so stray bytes could follow it.
    return f"{_NOTE}{partitions}\0"


def check_partitions(settings: Settings, group: str, partitions: Mapping[Topic, int]) -> None:
    """Raises if the group has read one of these topics when it had another number."""
    counts = {topic.full_name(settings.prefix): count for topic, count in partitions.items()}
    for name, notes in groups.notes(settings, group, counts).items():
        for noted in notes:
            if noted.startswith(_NOTE) and noted.rstrip("\0") != f"{_NOTE}{counts[name]}":
                cause = f"it has {counts[name]} partitions, and its state was built with {noted.removeprefix(_NOTE)}"
                raise BatchscopeError(f"topic {name}", cause, FIXED)
