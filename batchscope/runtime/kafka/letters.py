"""Reads dead letters, and finds the messages in them."""

import re
from collections.abc import Callable, Iterator

from batchscope.runtime.kafka import client, groups
from batchscope.runtime.kafka.client import Message
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.errors import BadInput
from batchscope.schemas.topics import Topic

# Their offsets record how far each replay has got: that of `dead-letters --replay`, and the worker's own.
REPLAY_GROUP = "replay"
UPGRADE_GROUP = "upgrade"

FIRST_RELEASE_READS = (
    *(topics.SAMPLES, topics.ADS, topics.HISTORY, topics.SLURM_JOBS, topics.WORKLOADS),
    *(topics.PARTIALS, topics.STATISTICS, topics.POOL_POINTS, topics.WORKLOAD_RESULTS),
)

# A letter's origin, as `Message.place` writes it.
_ORIGIN = re.compile(r"topic \S+, partition (\d{1,9}), offset (\d{1,18})")
# The reasons that release 0.1.0 gives for a message of a later one.
_TOO_NEW = re.compile(
    r"the schema fingerprint \w+ is not this topic's"
    r"|.* is not a (family of (sampled )?metrics|metric of the family \S+|section of a poll)"
)


def read(
    settings: Settings, reader: Reader, partition: int, start: int, end: int, *, skip_newer: bool = False
) -> Iterator[tuple[int, DeadLetter]]:
    """Each letter with its offset. A message that is no letter gives one about itself."""
    for messages in reader.read(topics.DEAD_LETTERS.full_name(settings.prefix), partition, start, end):
        for message in messages:
            records, unreadable = client.decode_all([(topics.DEAD_LETTERS, message)], settings, skip_newer=skip_newer)
            yield from ((message.offset, each) for each in (*records, *unreadable) if isinstance(each, DeadLetter))


def refused_message(settings: Settings, letter: DeadLetter) -> tuple[Topic, Message]:
    """Raises BadInput if the letter holds none that can be sent again."""
    if letter.topic is None:
        cause = f"not replayed, as only Kafka messages are kept ({letter.reason})"
        raise BadInput(letter.origin, cause, "Load it again once that is corrected.")
    topic = next((known for known in topics.ALL if known.full_name(settings.prefix) == letter.topic), None)
    origin = _ORIGIN.search(letter.origin)
    if topic is None or topic is topics.DEAD_LETTERS or origin is None:
        raise BadInput(letter.origin, "not replayed, as it names no partition of an input", "Send it yourself.")
    if letter.value is None:
        cause = "not replayed, as it was empty or too large to keep"
        raise BadInput(letter.origin, cause, "Have its producer send it again.")
    return topic, Message(letter.topic, int(origin[1]), int(origin[2]), letter.refused_at, letter.key, letter.value)


def cured_by_upgrade(settings: Settings, letter: DeadLetter) -> Message | None:
    """The letter's message, if release 0.1.0 found it too new and this release can read it."""
    if not _TOO_NEW.fullmatch(letter.reason):
        return None
    try:
        topic, message = refused_message(settings, letter)
    except BadInput:
        return None
    return message if topic in FIRST_RELEASE_READS and client.decode_all([(topic, message)], settings)[0] else None


def replayed_by_worker(settings: Settings, partitions: int) -> Callable[[int, int, DeadLetter], bool]:
    """A test of whether the worker has replayed the letter at a partition and offset."""
    reached = groups.offsets(settings, UPGRADE_GROUP, topics.DEAD_LETTERS.full_name(settings.prefix), partitions)
    return lambda partition, offset, letter: offset < reached[partition] and bool(cured_by_upgrade(settings, letter))
