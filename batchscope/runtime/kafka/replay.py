"""Sends refused messages back to where they were. A consumer group's offsets record how far that has got."""

import hashlib
from contextlib import closing
from typing import NamedTuple

from batchscope.runtime.kafka import admin, client, letters
from batchscope.runtime.kafka.letters import REPLAY_GROUP
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.errors import BadInput


class Replayed(NamedTuple):
    # The origins of what was sent.
    sent: list[str]
    left: list[BadInput]


def replay(settings: Settings) -> Replayed:
    """Takes the letters that came since the last replay. Each reader of a message writes one, and they count once."""
    layout = admin.ensure_topics(settings, admin.Needs(read=[topics.DEAD_LETTERS], group=REPLAY_GROUP))
    publisher = Publisher(settings, layout, retry=False)
    name, count = topics.DEAD_LETTERS.full_name(settings.prefix), layout.partitions[topics.DEAD_LETTERS]
    is_replayed = letters.replayed_by_worker(settings, count)
    outcome = Replayed([], [])
    with closing(Reader(settings, REPLAY_GROUP)) as reader:
        bounds = [reader.bounds(name, number) for number in range(count)]
        starts = [min(max(first, reader.committed(name, number)), end) for number, (first, end) in enumerate(bounds)]
        seen = {
            _identity(letter)
            for number, (first, _) in enumerate(bounds)
            for _, letter in letters.read(settings, reader, number, first, starts[number])
        }
        for number, (_, end) in enumerate(bounds):
            for offset, letter in letters.read(settings, reader, number, starts[number], end):
                if (identity := _identity(letter)) in seen or is_replayed(number, offset, letter):
                    continue
                seen.add(identity)
                try:
                    topic, message = letters.refused_message(settings, letter)
                    publisher.send_bytes(topic, message.value, message.key, message.partition)
                    outcome.sent.append(letter.origin)
                except BadInput as error:
                    outcome.left.append(error)
    publisher.confirm()
    client.commit(settings, REPLAY_GROUP, name, [end for _, end in bounds])
    return outcome


def _identity(letter: DeadLetter) -> tuple[str, bytes | int]:
    return letter.origin, letter.refused_at if letter.value is None else hashlib.sha256(letter.value).digest()
