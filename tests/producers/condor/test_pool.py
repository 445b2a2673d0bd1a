import json
import os
import signal
import subprocess
import sys
import time

import pytest

from batchscope.producers.condor import pool
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import PollEvent
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.stream import Idle, Position
from deploy.local import CondorPool
from deploy.local.network import free_port
from tests.conftest import running
from tests.support.condor import ads_in, drain, new_fold, only, points_in

pytestmark = pytest.mark.slow

HELD_JOBS = """executable = /bin/sleep
environment = "KEY=hunter2"
request_memory = 100 + ProcId
hold = true
+Latin = "caf\udce9 é"
queue 7
"""


@pytest.fixture(scope="module")
def live():
    """A pool of its own, since its schedd gets stopped."""
    with running(CondorPool()) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.env().items():
            patch.setenv(name, value)
        server.run("condor_submit", user="bob", stdin=HELD_JOBS)
        yield server


def poll_once(address, saved=None, **settings):
    return drain(pool.poll(Settings(pool=address, **settings), lambda _: saved, once=True))


def ups(items):
    points = points_in(new_fold().apply(only(PollEvent, items)).results)
    return {path.split(".")[0]: value for path, value in points.items() if path.endswith(".up")}


def test_a_poll_has_what_the_tools_list(live):
    items = poll_once(live.address)
    assert not only(DeadLetter, items)
    jobs = [job for event in only(PollEvent, items) if event.chunk for job in event.chunk.jobs]
    assert sorted((job.user, job.status_name, job.request_memory_bytes) for job in jobs) == [
        ("bob", "held", (100 + number) * 2**20) for number in range(7)
    ]
    assert json.loads(jobs[0].classad)["Latin"] == "caf\ufffd é"
    assert "hunter2" not in repr(items)
    slots = {ad.id for ad in ads_in(items)} - {job.id for job in jobs}
    assert slots == set(live.run("condor_status", "-af", "Name").stdout.split())
    assert ups(items) == {"schedds": 1, "collectors": 1}


def test_pages_hold_each_job_once(live):
    program = """
import sys
from batchscope.producers.condor import ask
query = ask.Query("schedds", "", sys.argv[1], 30, ())
(at,) = ask.schedds(query)
print(*(job.id for _, _, job in ask.jobs(ask.Query("jobs", "s", at.address, 30, (), at.version), page_jobs=2)))
"""
    found = subprocess.check_output([sys.executable, "-c", program, live.address], text=True, timeout=60)
    assert sorted(found.split()) == [f"1.{number}@s" for number in range(7)]
    pages = [(1 + int(job[2])) % 4 for job in found.split()]
    assert pages == sorted(pages)


def test_a_stopped_schedd_is_reported_and_slots_still_flow(live):
    schedd = live.daemon_pid("schedd")
    os.kill(schedd, signal.SIGSTOP)
    try:
        items = poll_once(live.address, poll_timeout_seconds=6)
    finally:
        os.kill(schedd, signal.SIGCONT)
    (line,) = map(str, only(DeadLetter, items))
    assert "pool.example.org: no whole answer within 6 s" in line
    assert ups(items) == {"schedds": 0, "collectors": 1}
    assert ups(poll_once(live.address)) == {"schedds": 1, "collectors": 1}


def test_an_unlisted_schedd_is_down_until_its_grace_is_over(live):
    now = int(time.time())
    items = poll_once(live.address, json.dumps({"restarting": now - 30, "retired": now - 3600}))
    assert [letter.origin for letter in only(DeadLetter, items)] == ["schedd restarting"]
    (position,) = only(Position, items)
    assert "restarting" in position.value and "retired" not in position.value


def test_a_collector_that_is_down_gets_one_line_and_polling_goes_on(live):
    address = f"127.0.0.1:{free_port()}"
    source, items = pool.poll(Settings(pool=address), lambda _: None, once=False), []
    while not isinstance(item := next(source), Position):
        time.sleep(item.seconds) if isinstance(item, Idle) else items.append(item)
    letter, event = items
    assert letter.origin == f"collector {address}"
    assert event.manifest.sections[0].failure and ups(items) == {"collectors": 0}
    assert 0 <= next(source).seconds <= 60
    source.close()
