"""The commands are scripts that replay real output, or show a fault."""

import json
import time
from datetime import datetime
from types import SimpleNamespace

import pytest

from batchscope.producers.slurm.jobs.poll import OVERLAP_SECONDS, REFRESH_SECONDS, poll
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.stream import Idle, Position
from tests.support.condor import drain, only
from tests.support.slurm_jobs import LISTINGS, counts_in, jobs_in, stored
from tests.support.stores import sqlite_store


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return install


def once(saved=None, **settings):
    return drain(poll(Settings(**settings), (saved or {}).get, once=True))


def a_minute_earlier(items):
    [position] = only(Position, items)
    value = json.loads(position.value)
    return {position.key: json.dumps(value | {"minute": value["minute"] - 1})}


def test_an_empty_queue_is_zero_jobs(install):
    install("squeue", "true")
    items = once()
    assert only(DeadLetter, items) == []
    assert list(counts_in(items, "queue.jobs").values()) == [0]


def test_a_vanished_series_is_zeroed_once_across_restarts(install):
    install("squeue", f"cat '{LISTINGS}/squeue.running.txt'")
    first = once()
    install("squeue", f"cat '{LISTINGS}/squeue.finished.txt'")
    second = once(a_minute_earlier(first))
    assert counts_in(second, "queue.jobs", "user", "state")["bob", "running"] == 0
    assert counts_in(once(a_minute_earlier(second)), "queue.jobs", "user", "state") == {("alice", "pending"): 5}


def test_a_waiting_job_is_sent_again_only_when_something_calls_for_it(install, monkeypatch):
    clock = SimpleNamespace(time=lambda: now)
    monkeypatch.setattr("batchscope.producers.slurm.jobs.poll.time", clock)
    source, now = poll(Settings(), {}.get, once=False), 1798195021

    def after(seconds, edit=""):
        nonlocal now
        now += seconds
        install("squeue", f"sed '{edit}' '{LISTINGS}/squeue.running.txt'")
        items = []
        while not (isinstance(item := next(source), Idle) and item.seconds == 60):
            items.append(item)
        return items

    running = {"501", "502", "503", "505", "508"}
    first, second, renamed, gone = after(0), after(60), after(60, "s/held$/renamed/"), after(60, "/^507/d")
    assert jobs_in(first).keys() == running | {"504", "506", "507"}
    assert jobs_in(second).keys() == running
    assert counts_in(second, "queue.jobs", "user", "state")["alice", "pending"] == 5
    assert jobs_in(renamed).keys() == running | {"506"}
    with sqlite_store() as store:
        runs = stored(store, first, second, renamed)
        assert [runs[job, 0]["status"] for job in ("506", "507")] == ["pending", "pending"]
        assert runs["501", 0]["wall_seconds"] == 1798195141 - 1798194976
        runs = stored(store, gone)
        assert [runs[job, 0]["status"] for job in ("506", "507")] == ["pending", "unknown"]
    assert "506" in jobs_in(after(REFRESH_SECONDS, "/^507/d"))


def test_sacct_goes_on_from_its_position(install, tmp_path):
    install("sacct", f"echo \"$@\" >> '{tmp_path}/calls'; cat '{LISTINGS}/sacct.finished.txt'")
    reached = int(time.time()) - 36 * 3600
    items = once({"slurm-jobs/mypool/sacct": str(reached)})
    calls = [line.split() for line in (tmp_path / "calls").read_text().splitlines()]
    starts, ends = (
        [datetime.fromisoformat(call[call.index(flag) + 1] + "Z").timestamp() for call in calls]
        for flag in ("-S", "-E")
    )
    assert starts == [reached - OVERLAP_SECONDS, ends[0]]
    assert [int(position.value) for position in only(Position, items)] == ends


def test_a_hung_and_a_failing_command_leave_the_third_working(install):
    install("squeue", "exec sleep 60")
    install("sinfo", "echo 'Unable to contact slurm controller' >&2; exit 1")
    install("sacct", f"cat '{LISTINGS}/sacct.finished.txt'")
    items = once(slurm_jobs_timeout_seconds=1)
    hung, failed = only(DeadLetter, items)
    assert "no answer" in hung.reason
    assert "Unable to contact" in failed.reason
    assert counts_in(items, "queue.jobs") == {}
    assert "501" in jobs_in(items)


def test_a_cluster_without_accounting_is_no_error(install):
    install("sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")
    assert once() == []


def test_no_command_at_all_is_said(install):
    [letter] = once()
    assert "PATH" in letter.reason
