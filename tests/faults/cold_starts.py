"""Starts a worker again and again on a backlog and a changelog, which is when Faust's recovery is known to race."""

import random
import re
import time

from batchscope.runtime.kafka import admin
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.schemas import topics
from tests.support.minutes import Sample, assert_same, batch_of, direct, latest

MESSAGES = 120


def run(site, starts):
    """Raises AssertionError if any input was skipped. Returns how many messages had to be fetched again."""
    chance = random.Random(0)
    publisher = Publisher(site.settings, admin.ensure_topics(site.settings), retry=False)
    # Every start adds to the same minutes, so each depends on the state of all before it.
    begin = int(time.time()) - 3600
    seconds = chance.sample(range(3000), starts)
    sent, refetched = [], 0
    for second in seconds:
        for node in range(MESSAGES):
            sent.append(Sample(("c", "1", "0", f"n{node}", "0"), begin + second, "task.rss_bytes", chance.random()))
            publisher.send(batch_of(sent[-1]))
        publisher.confirm()
        worker = site.start("process")
        site.wait_until_read("process", topics.SAMPLES, topics.PARTIALS)
        worker.stop()
        refetched += sum(map(int, re.findall(r"(\d+) messages fetched again", worker.log)))
    assert_same(latest(site.records(topics.STATISTICS)), direct(sent))
    return refetched
