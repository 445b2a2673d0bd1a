import random
import sqlite3
from collections import defaultdict

import pytest

from batchscope.processors.minutes.fold import MinuteFold
from batchscope.runtime.settings import Settings
from batchscope.schemas.job_facts import JobFacts
from tests.support.condor import only
from tests.support.minutes import Sample, batch_of

T0 = 1_600_000_200


@pytest.mark.parametrize("seed", range(5))
def test_a_nodes_minute_has_all_its_tasks_however_their_samples_came(seed):
    chance = random.Random(seed)
    samples = [
        Sample(("c", job, step, node, task), T0 + second, metric, chance.randrange(1, 100))
        for job in ("1", "12")
        for step, node in (("0", "n1"), ("0", "n10"), ("batch", "n1"))
        for task in "012"
        for second in chance.sample(range(900), 12)
        for metric in ("task.cpu_seconds", "task.rss_bytes", "task.vm_bytes")
    ]
    fold, found = MinuteFold(sqlite3.connect(":memory:"), Settings()), {}
    arriving = chance.sample(samples, len(samples)) + chance.sample(samples, 50)
    for first in range(0, len(arriving), 25):
        results = fold.apply([batch_of(sample) for sample in arriving[first : first + 25]]).results
        for each in (minute for batch in only(JobFacts, results) for minute in batch.minutes):
            found[each.job, each.step, each.instance, each.minute] = (each.cpu_seconds, each.memory_bytes, each.cores)

    cpu, peaks = defaultdict(int), defaultdict(lambda: defaultdict(int))
    for (_, job, step, node, task), second, metric, value, _ in samples:
        key = (job, step, node, second // 60 * 60)
        if metric == "task.cpu_seconds":
            cpu[key] += value
        elif metric == "task.rss_bytes":
            peaks[key][task] = max(peaks[key][task], value)
    assert found == {key: (cpu[key], sum(peaks[key].values()), None) for key in cpu}
