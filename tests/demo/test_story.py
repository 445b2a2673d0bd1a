import pytest

from batchscope.demo import story
from batchscope.demo.model import NODES, NOW


@pytest.mark.parametrize("ending_at", [1_800_000_000, 1_800_123_457])
def test_polls_cover_every_ten_minutes_and_each_minute_of_the_last_hour(ending_at):
    day = story.day(ending_at)
    seconds = [day.second(minute) for minute in day.polls()]
    assert 0 <= ending_at - seconds[-1] < 60
    assert seconds[-61:] == list(range(seconds[-1] - 3600, seconds[-1] + 1, 60))
    assert {second // 600 for second in seconds} >= set(range(ending_at // 600 - 143, ending_at // 600 + 1))


def test_every_day_has_the_same_jobs():
    def told(day):
        return [(job.id, job.name, [(run.start, run.cores.sum()) for run in job.runs]) for job in day.jobs]

    assert told(story.day(1_800_000_000)) == told(story.day(1_900_012_345))


def test_no_node_is_given_more_than_it_has():
    day = story.day(1_800_000_000)
    for node in NODES:
        runs = list(day.runs_on(node))
        assert runs
        for minute in range(NOW):
            here = [job for job, run in runs if run.start <= minute < run.end]
            for resource in ("cpus", "memory", "gpus"):
                assert sum(getattr(job, resource) for job in here) <= getattr(node, resource)
