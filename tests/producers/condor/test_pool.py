import json
import os
import select
import signal
import socket
import subprocess
import sys
import time

import pytest

from batchscope.producers.condor import pool
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import PollEvent, SlotAd
from batchscope.schemas.counters import SiteCounter
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.stream import Idle, Position
from deploy.local import CondorPool
from deploy.local.network import free_port
from tests.conftest import running
from tests.support.condor import ads_in, drain, new_fold, only, points_in
from tests.support.processes import eventually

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
    with (
        running(CondorPool(["ALLOW_ADVERTISE_STARTD = *@example.org"])) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in server.env().items():
            patch.setenv(name, value)
        server.run("condor_submit", user="bob", stdin=HELD_JOBS)
        yield server


def poll_once(address, saved=None, **settings):
    return drain(pool.poll(Settings(pool=address, **settings), lambda _: saved, once=True))


def points_of(items):
    return points_in(new_fold().apply(only(PollEvent, items)).results)


def ups(items):
    points = points_of(items)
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
    slots = {ad.id for ad in only(SlotAd, ads_in(items))}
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
        items = poll_once(
            live.address, poll_timeout_seconds=6, poll_attempts=10, poll_retry_seconds=30, poll_seconds=30
        )
    finally:
        os.kill(schedd, signal.SIGCONT)
    (line,) = map(str, only(DeadLetter, items))
    assert "pool.example.org: no whole answer within 6 s" in line
    assert ups(items) == {"schedds": 0, "collectors": 1}
    points = points_of(items)
    assert points["slots.Partitionable.totals.TotalCpus"] == 128 and "jobs.totals.held.totals.count" not in points
    assert ups(poll_once(live.address)) == {"schedds": 1, "collectors": 1}


def test_another_attempt_completes_the_poll_and_the_rest_does_not_wait_for_it(live):
    settings = Settings(pool=live.address, poll_timeout_seconds=5, poll_attempts=2, poll_retry_seconds=0)
    source, first, schedd = pool.poll(settings, lambda _: None, once=True), [], live.daemon_pid("schedd")
    os.kill(schedd, signal.SIGSTOP)
    try:
        while not (first and getattr(first[-1], "manifest", None)):
            item = next(source)
            time.sleep(item.seconds) if isinstance(item, Idle) else first.append(item)
    finally:
        os.kill(schedd, signal.SIGCONT)
    assert ups(first) == {"schedds": 0, "collectors": 1} and "slots.Static.totals.Cpus" in points_of(first)
    whole = first + drain(source)
    assert not only(DeadLetter, whole)
    assert ups(whole) == {"schedds": 1, "collectors": 1} and points_of(whole)["jobs.totals.held.totals.count"] == 7


def test_the_needed_attributes_give_the_same_points_as_whole_ads(live):
    counters = (SiteCounter("late", constraint="ProcId > 4"), SiteCounter("x86", "slots", group_by=("OpSys",)))
    whole, lean = (points_of(poll_once(live.address, whole_ads=flag, counters=counters)) for flag in (True, False))
    steady = [p for p in whole if p.startswith(("jobs.", "slots.", "counters.")) and not ("Load" in p or "Disk" in p)]
    assert {path: lean[path] for path in steady} == {path: whole[path] for path in steady}
    assert (lean["counters.late.value"], lean["counters.x86.LINUX.value"]) == (2, 5)


def test_gsi_gets_a_message_that_says_what_to_use(live, monkeypatch):
    monkeypatch.setenv("_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS", "GSI")
    (letter,) = only(DeadLetter, poll_once(live.address))
    assert "names GSI, which HTCondor has removed; use IDTOKENS, or SSL" in str(letter)


def test_many_startds_are_read_from_the_collector_alone_in_pages(live):
    """htcondor/htcondor, pull request 3185."""
    program = """
import sys
from batchscope.producers.condor import ask
print(*(slot.id for _, _, slot in ask.slots(ask.Query("slots", "", sys.argv[1], 30, ()), page_slots=7)))
"""
    with socket.create_server(("127.0.0.1", 0)) as startds:
        address = f'MyAddress = "<127.0.0.1:{startds.getsockname()[1]}>"'
        ads = [f'MyType = "Machine"\nName = "{"sS"[n % 2]}lot1@node{n}"\n{address}\n' for n in range(60)]
        live.run("../sbin/condor_advertise", "-multiple", "UPDATE_STARTD_AD", stdin="\n".join(ads))

        def all_listed():
            names = live.run("condor_status", "-af", "Name").stdout.split()
            assert sum("@node" in name for name in names) == 60
            return names

        listed = eventually(all_listed, 20)
        found = subprocess.check_output([sys.executable, "-c", program, live.address], text=True, timeout=60)
        assert sorted(found.split()) == sorted(listed)
        assert not select.select([startds], [], [], 0)[0]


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


def test_a_service_says_what_it_polls_and_a_single_poll_does_not(live, caplog):
    caplog.set_level("INFO", logger=pool.log.name)
    poll_once(live.address)
    source = pool.poll(Settings(pool=live.address, poll_seconds=120), lambda _: None, once=False)
    next(source)
    source.close()
    assert caplog.messages == [f"Polling {live.address} every 120 s."]


def test_attempts_do_not_delay_a_poll_that_is_due_soon(live):
    due = time.time() + 100
    about_an_hour = due / (due // 3600)
    settings = Settings(
        pool=f"127.0.0.1:{free_port()}", poll_seconds=about_an_hour, poll_attempts=2, poll_retry_seconds=200
    )
    for once in (False, True):
        source = pool.poll(settings, lambda _: None, once=once)
        while not isinstance(item := next(source), PollEvent):
            time.sleep(item.seconds if isinstance(item, Idle) else 0)
        source.close()
        assert item.manifest.provisional is once
