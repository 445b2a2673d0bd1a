import os
import signal
import time
from contextlib import closing

import pytest

from batchscope.producers.condor.history import schedds
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.history import HistoryBatch
from batchscope.schemas.stream import Idle, Position
from deploy.local import CondorPool
from tests.conftest import running
from tests.support.condor import only
from tests.support.history import ids_in
from tests.support.processes import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def live():
    """A pool of its own, since its schedd gets stopped and reconfigured."""
    with running(CondorPool()) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.env().items():
            patch.setenv(name, value)
        end_jobs(server, 1)
        yield server


def end_jobs(pool, count, held=True):
    description = (
        f'executable = /bin/true\nenvironment = "K=hunter2"\n+Latin = "caf\udce9"\nhold = {held}\nqueue {count}\n'
    )
    cluster = pool.run("condor_submit", "-terse", stdin=description).stdout.partition(".")[0]
    if held:
        pool.run("condor_rm", cluster)

    def recorded():
        history = pool.folder / "spool/history"
        assert history.exists() and history.read_bytes().count(f" ClusterId = {cluster} ProcId".encode()) == count

    eventually(recorded)
    return {f"{cluster}.{number}" for number in range(count)}


def read(pool, saved, until=lambda items: False, page_ads=2000, history_runs=False, **settings):
    """As a new process would. It dies when `until` says so."""
    settings = Settings(pool=pool.address, history_runs=history_runs, **settings)
    items = []
    with closing(schedds.follow(settings, saved.get, once=True, page_ads=page_ads)) as source:
        for item in source:
            time.sleep(item.seconds) if isinstance(item, Idle) else items.append(item)
            if isinstance(item, Position):
                saved[item.key] = item.value
                if until(items):
                    break
    return items


@pytest.fixture
def saved(live):
    read(live, positions := {})
    return positions


def reconfigure(pool, line):
    with (pool.folder / "condor_config").open("a") as config:
        config.write(f"\n{line}\n")
    log = pool.folder / "log/SchedLog"
    before = log.read_text().count("Got SIGHUP")
    os.kill(pool.daemon_pid("schedd"), signal.SIGHUP)

    def reread():
        assert log.read_text().count("Got SIGHUP") > before

    eventually(reread)


def test_jobs_and_runs_are_read_once_and_each_keeps_its_own_checkpoint(live, saved):
    """github.com/dmwm/cms-htcondor-es/pull/47"""
    jobs = end_jobs(live, 2, held=False)
    items = read(live, saved, history_runs=True)
    assert sorted(ids_in(items)) == sorted(jobs)
    runs = [ad for batch in only(HistoryBatch, items) for ad in batch.ads if ad.run is not None]
    assert {(ad.id.partition("@")[0], ad.run, ad.status) for ad in runs} == {(job, 0, "completed") for job in jobs}
    assert "hunter2" not in repr(items)
    assert read(live, saved, history_runs=True) == []


def test_a_restart_in_mid_backlog_skips_nothing_while_more_jobs_end(live, saved):
    backlog = end_jobs(live, 30)
    first = ids_in(read(live, saved, until=ids_in, page_ads=10))
    assert 0 < len(first) < 30
    later = end_jobs(live, 5)
    rest = ids_in(read(live, saved, page_ads=10))
    assert {*first, *rest} == backlog | later and not set(first) & set(rest)


def test_a_backlog_that_outlasts_the_timeout_is_finished(live, saved):
    backlog = end_jobs(live, 3)
    # Each query takes as long as one of a large history, so that at first not one page fits the timeout.
    slow = live.work / "slow-helper"
    slow.write_text(f'#!/bin/sh\nsleep 2\nexec {live.bin}/condor_history "$@"\n')
    slow.chmod(0o755)
    reconfigure(live, f"HISTORY_HELPER = {slow}")
    try:
        items = read(live, saved, page_ads=2, poll_timeout_seconds=4)
    finally:
        reconfigure(live, f"HISTORY_HELPER = {live.bin}/condor_history")
    assert sorted(ids_in(items)) == sorted(backlog) and not only(DeadLetter, items)
    assert '"patience":2' in only(Position, items)[0].value


def test_a_stopped_schedd_moves_no_checkpoint(live, saved):
    """github.com/dmwm/cms-htcondor-es/pull/47"""
    jobs = end_jobs(live, 3)
    os.kill(schedd := live.daemon_pid("schedd"), signal.SIGSTOP)
    try:
        (letter,) = read(live, saved, poll_timeout_seconds=4)
    finally:
        os.kill(schedd, signal.SIGCONT)
    assert "no whole answer within 4 s" in str(letter)
    assert set(ids_in(read(live, saved))) == jobs


def test_a_backlog_beyond_the_schedds_cap_is_reported_and_fetched_once_the_cap_is_raised(live, saved):
    reconfigure(live, "HISTORY_HELPER_MAX_HISTORY = 10")
    backlog = end_jobs(live, 25)
    items = read(live, saved)
    assert len(ids_in(items)) == 10
    assert "HISTORY_HELPER_MAX_HISTORY" in str(*only(DeadLetter, items))
    reconfigure(live, "HISTORY_HELPER_MAX_HISTORY = 10000")
    items = read(live, saved)
    assert set(ids_in(items)) == backlog and not only(DeadLetter, items)


def test_a_schedd_that_keeps_no_epochs_is_no_failure(live, saved):
    reconfigure(live, "JOB_EPOCH_HISTORY =")
    assert read(live, saved, history_runs=True) == []
