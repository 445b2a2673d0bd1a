"""Replays what readers of release 0.1.0 refused only because a later release wrote it."""

import logging
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing

from batchscope.runtime.kafka import admin, client, groups, letters
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.lifecycle import stopping
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.errors import BatchscopeError

log = logging.getLogger(__name__)

# The consumer groups of release 0.1.0.
GROUPS = ("process", "elasticsearch", "graphite", "influxdb")
NEEDS = admin.Needs(
    read=[topics.DEAD_LETTERS],
    write=letters.FIRST_RELEASE_READS,
    group=letters.UPGRADE_GROUP,
    describe=[*GROUPS, letters.REPLAY_GROUP],
)
_WAITING = "Readers of release 0.1.0 have refused newer messages. These are replayed once all readers are upgraded."


def keep_replaying(settings: Settings, layout: admin.Layout, is_my_turn: Callable[[], bool]) -> threading.Thread:
    """In the background, until the process is told to stop, since a reader of 0.1.0 may go or come back at any time."""

    def repeat() -> None:
        said = None
        # A reader that is killed leaves its group after this long.
        while not stopping.wait(settings.kafka_session_seconds):
            if not is_my_turn():
                continue
            try:
                problem = None if replay(settings, layout) else _WAITING
            except (BatchscopeError, sqlite3.Error) as error:
                problem = f"Dead letters cannot be replayed yet. {error}"
            if problem and problem != said:
                log.warning("%s", problem)
            said = problem

    thread = threading.Thread(target=repeat, name="replay", daemon=True)
    thread.start()
    return thread


def replay(settings: Settings, layout: admin.Layout) -> bool:
    """False if that has to wait, because a reader of 0.1.0 would refuse the messages again."""
    name, count = topics.DEAD_LETTERS.full_name(settings.prefix), layout.partitions[topics.DEAD_LETTERS]
    # An empty name gives a database in a temporary file.
    with closing(Reader(settings, letters.UPGRADE_GROUP)) as reader, closing(sqlite3.connect("")) as spool:
        # Several readers refuse one message, and a poll's manifest must follow its chunks. The key sees to both.
        spool.execute("CREATE TABLE refused (topic, part, position, key, value, PRIMARY KEY (topic, part, position))")
        by_hand = groups.offsets(settings, letters.REPLAY_GROUP, name, count)
        ends = []
        for number in range(count):
            first, end = reader.bounds(name, number)
            ends.append(end)
            start = max(first, reader.committed(name, number), by_hand[number])
            for _, letter in letters.read(settings, reader, number, start, end):
                if not (message := letters.cured_by_upgrade(settings, letter)):
                    continue
                # Asked at the first letter too, so that nothing is spooled in vain for as long as such a reader runs.
                if not spool.total_changes and groups.runs_first_release(settings, GROUPS):
                    return False
                row = message.topic, message.partition, message.offset, message.key, message.value
                spool.execute("INSERT OR IGNORE INTO refused VALUES (?, ?, ?, ?, ?)", row)
        if spool.total_changes:
            if groups.runs_first_release(settings, GROUPS):
                return False
            _send(settings, layout, spool)
    # Even if nothing is new, as Kafka forgets offsets sooner than it does dead letters.
    client.commit(settings, letters.UPGRADE_GROUP, name, ends)
    return True


def _send(settings: Settings, layout: admin.Layout, spool: sqlite3.Connection) -> None:
    publisher = Publisher(settings, layout, retry=True)
    by_name = {topic.full_name(settings.prefix): topic for topic in topics.ALL}
    rows = spool.execute("SELECT topic, part, key, value FROM refused ORDER BY topic, part, position")
    for name, partition, key, value in rows:
        publisher.send_bytes(by_name[name], value, key, partition, is_own=True)
    log.info("Replayed what release 0.1.0 had refused. Messages: %d.", len(publisher.confirm()))
