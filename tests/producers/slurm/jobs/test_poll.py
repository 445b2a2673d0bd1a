"""The commands are scripts that replay real output, or show what a real cluster cannot be made to.

tests/end_to_end/test_real_slurm.py polls a real one.
"""

import json
import logging
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest

from batchscope.producers.slurm.jobs import accounting
from batchscope.producers.slurm.jobs.accounting import DAY, HOUR, Accounting
from batchscope.producers.slurm.jobs.facts import Listing
from batchscope.producers.slurm.jobs.poll import poll
from batchscope.producers.slurm.jobs.questions import Slurm
from batchscope.producers.slurm.jobs.snapshots import REFRESH_SECONDS, Snapshots
from batchscope.runtime.pump import pump
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.slurm_jobs import SlurmJob
from batchscope.schemas.stream import Idle, Position
from tests.support.condor import drain, only
from tests.support.slurm_jobs import LISTINGS, counts_in, jobs_in, poll_once, runs_in, stored
from tests.support.stores import sqlite_store

NOW = 1798195021
# Selects runs as slurmdbd does: by their end and by their id.
SACCT = """
import json, sys
from datetime import datetime
words, folder = sys.argv[2:], sys.argv[1]
print(*words, file=open(folder + "/calls", "a"))
def value(flag): return words[words.index(flag) + 1] if flag in words else None
def moment(flag): return datetime.fromisoformat(value(flag) + "Z").timestamp() if value(flag) else 0
[delimiter] = [word.partition("=")[2] for word in words if word.startswith("--delimiter=")]
columns = value("-o").split(",")
rows = [dict(zip(columns, columns))]
for run, step in json.load(open(folder + "/runs")):
    if moment("-S") <= run["End"] <= moment("-E") and run["JobID"] in (value("-j") or run["JobID"]).split(","):
        rows += [run] if "-X" in words else [run, step]
for row in rows:
    print(*(row.get(column, "") for column in columns), "", sep=delimiter)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return install


class Database:
    """What a stand-in for sacct answers from, and the poller's clock."""

    def __init__(self, folder):
        self.now, self._folder, self._runs = NOW, folder, {}
        (folder / "runs").write_text("[]")

    def add(self, job, end, step_has_ended=True):
        run = {"JobIDRaw": job, "JobID": job, "State": "COMPLETED", "Submit": end - 9, "Start": end - 9, "End": end}
        step = run | {"JobIDRaw": f"{job}.0", "JobID": f"{job}.0", "TRESUsageInTot": "mem=1024K"}
        running = {"State": "RUNNING", "End": "Unknown", "TRESUsageInTot": ""}
        self._runs[job, end] = run, step if step_has_ended else step | running
        (self._folder / "next").write_text(json.dumps(list(self._runs.values())))
        (self._folder / "next").replace(self._folder / "runs")

    def calls(self):
        """Since it was last asked."""
        lines = (self._folder / "calls").read_text().splitlines()
        (self._folder / "calls").write_text("")
        return [line.split() for line in lines]


@pytest.fixture
def database(install, tmp_path, monkeypatch):
    (tmp_path / "sacct.py").write_text(SACCT)
    install("sacct", f"exec '{sys.executable}' -IS '{tmp_path}/sacct.py' '{tmp_path}' \"$@\"")
    database = Database(tmp_path)
    monkeypatch.setattr(accounting, "_last_second", lambda: database.now)
    return database


def replay(name, edit="", layout="$SQUEUE_FORMAT2"):
    """A saved listing of squeue, with the delimiter that is asked for. Its last column, the name, may hold bars."""
    bars = (LISTINGS / name).read_text().partition("\n")[0].count("|")
    separate = "s/|/\\t/;" * bars
    return f'layout={layout}; sed "{edit}" "{LISTINGS / name}" | sed "{separate} s/$/\\t/; s/\\t/${{layout##*:}}/g"'


def a_minute_earlier(items):
    [position] = only(Position, items)
    value = json.loads(position.value)
    return {position.key: json.dumps(value | {"minute": value["minute"] - 1})}


def reader():
    poller = Accounting(Slurm(45), Settings(), {}.get)
    return lambda: runs_in(drain(poller.latest()) + drain(poller.earlier()))


def ids(runs):
    return sorted(run.id for run in runs)


def test_an_empty_queue_is_zero_jobs(install):
    install("squeue", "true")
    items = poll_once()
    assert only(DeadLetter, items) == []
    assert list(counts_in(items, "queue.jobs").values()) == [0]


def test_a_vanished_series_is_zeroed_once_across_restarts(install):
    install("squeue", replay("squeue.running.txt"))
    first = poll_once()
    install("squeue", replay("squeue.finished.txt"))
    second = poll_once(a_minute_earlier(first))
    assert counts_in(second, "queue.jobs", "user", "state")["bob", "running"] == 0
    assert counts_in(poll_once(a_minute_earlier(second)), "queue.jobs", "user", "state") == {("alice", "pending"): 5}


def test_a_waiting_job_is_sent_again_only_when_something_calls_for_it(install, monkeypatch):
    clock = SimpleNamespace(time=lambda: now)
    monkeypatch.setattr("batchscope.producers.slurm.jobs.poll.time", clock)
    monkeypatch.setattr("batchscope.producers.slurm.jobs.snapshots.time", clock)
    install("squeue", "true")
    source, now = poll(Settings(), {}.get, once=False)[0], 1798195021

    def after(seconds, edit=""):
        nonlocal now
        now += seconds
        install("squeue", replay("squeue.running.txt", edit))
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


def test_each_call_has_a_new_delimiter_and_squeue_gets_it_unseen(install, database, tmp_path):
    install("squeue", f'echo "$SQUEUE_FORMAT2" >> {tmp_path}/layouts; echo "$@" >> {tmp_path}/arguments')
    database.add("1", NOW - 5)
    poll_once()
    poll_once()
    delimiters = [line.rpartition(":")[2] for line in (tmp_path / "layouts").read_text().splitlines()]
    delimiters += [word.partition("=")[2] for call in database.calls() for word in call if "--delimiter" in word]
    assert len(set(delimiters)) == len(delimiters) >= 6
    assert (tmp_path / "arguments").read_text() == "-a -t all\n" * 2


def test_a_wrapper_that_drops_the_environment_still_works_and_is_named(install, caplog):
    install("squeue", f'[ "$5" ] || exec echo JOBID PARTITION; {replay("squeue.running.txt", layout="$5")}')
    assert "501" in jobs_in(poll_once())
    assert "SQUEUE_FORMAT2" in caplog.text


def test_a_run_is_asked_for_once_and_in_bounded_calls(database, monkeypatch):
    monkeypatch.setattr(accounting, "RUNS_PER_CALL", 2)
    for job in "123":
        database.add(job, NOW - 5)
    read = reader()
    assert ids(read()) == ["1", "2", "3"]
    assert [call[call.index("-j") + 1] for call in database.calls() if "-j" in call] == ["1,2", "3"]
    database.now += 60
    assert read() == []
    [listing] = database.calls()
    assert "-X" in listing


def test_an_earlier_job_with_the_same_id_is_left_out(database):
    database.add("1", NOW - 400 * DAY)
    database.add("1", NOW - 5)
    assert [run.ended_at for run in reader()()] == [NOW - 5]


def test_a_run_is_asked_for_until_the_end_of_its_step_has_arrived(database):
    database.add("1", NOW - 5, step_has_ended=False)
    read = reader()
    assert {run.peak_memory_bytes for run in read()} == {None}
    database.add("1", NOW - 5)
    assert [run.peak_memory_bytes for run in read()] == [2**20]
    assert read() == []


def test_a_record_that_arrives_out_of_order_is_read_within_the_hour_and_alone(database):
    database.add("1", NOW - 3 * HOUR)
    database.add("3", NOW - 5)
    read = reader()
    assert ids(read()) == ["1", "3"]
    database.add("2", NOW - 2 * HOUR)
    database.now += HOUR
    assert ids(read()) == ["2"]


def test_after_a_restart_only_the_last_minutes_are_read_again(database):
    for job, age in ("1", 2 * DAY), ("2", 2 * HOUR), ("3", 5):
        database.add(job, NOW - age)
    saved = {}
    assert jobs_in(poll_once(saved, slurm_jobs_backfill_days=3)).keys() == {"1", "2", "3"}
    database.now += 60
    assert jobs_in(poll_once(saved, slurm_jobs_backfill_days=3)).keys() == {"3"}


def test_a_quiet_cluster_is_not_asked_about_ever_more_days(database):
    saved = {}
    poll_once(saved)
    database.now += 20 * DAY
    poll_once(saved)
    database.calls()
    poll_once(saved)
    assert len(database.calls()) == 8


def test_the_first_releases_position_loses_no_run_and_the_backfill_span_is_read_again(database):
    for job, days in ("1", 4.5), ("2", 2.5), ("3", 0.5):
        database.add(job, NOW - int(days * DAY))
    key = "slurm-jobs/mypool/sacct"
    assert jobs_in(poll_once({key: str(NOW - 60)})).keys() == {"3"}
    assert jobs_in(poll_once({key: str(NOW - 3 * DAY)})).keys() == {"2", "3"}


def test_a_backfill_shows_its_progress_and_goes_on_after_a_restart(database, caplog):
    caplog.set_level(logging.INFO, "batchscope")
    for day in range(3):
        database.add(str(day + 1), NOW - day * DAY - HOUR)
    [source] = poll(Settings(slurm_jobs_backfill_days=3), {}.get, once=True)
    before, saved = [], {}
    for item in source:
        before.append(item)
        if isinstance(item, Position):
            saved[item.key] = item.value
        if "2" in jobs_in(before):
            source.close()
    assert "1 of 3 days read" in caplog.text
    assert jobs_in(poll_once(saved, slurm_jobs_backfill_days=3)).keys() == {"2", "3"}
    assert "3 of 3 days read" in caplog.text


def test_the_queue_and_the_latest_runs_are_polled_while_a_backfill_waits(install, database, tmp_path, monkeypatch):
    monkeypatch.setattr("batchscope.producers.slurm.jobs.poll.MINUTE", 0.1)
    install("squeue", replay("squeue.running.txt"))
    # The backfill's first day starts here.
    install(
        "sacct", f'case "$*" in *"-S 2026-12-24T10:37:01"*) exec sleep 600;; esac\n{(tmp_path / "sacct").read_text()}'
    )
    sent = []

    def checkpoint(records, _positions):
        sent.extend(ids(runs_in(records)))
        assert only(DeadLetter, records) == []
        if sent.count("501") == 2:
            database.add("1", NOW - 5)
        if "1" in sent:
            raise KeyboardInterrupt

    database.add("2", NOW - HOUR)
    with suppress(KeyboardInterrupt):
        pump(poll(Settings(), {}.get, once=False), SimpleNamespace(checkpoint=checkpoint), 1)
    assert "2" not in sent


def test_a_hung_and_a_failing_command_leave_the_third_working(install):
    install("squeue", "exec sleep 60")
    install("sacct", "echo 'Problem talking to the database' >&2; exit 1")
    install("sinfo", f"cat '{LISTINGS}/sinfo.finished.txt'")
    items = poll_once(slurm_jobs_timeout_seconds=3)
    hung, failed = only(DeadLetter, items)
    assert "no answer" in hung.reason
    assert "Problem talking" in failed.reason
    assert counts_in(items, "queue.jobs") == {}
    assert counts_in(items, "sinfo.nodes")


def test_a_cluster_without_accounting_is_no_error(install):
    install("sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")
    assert poll_once() == []


def test_those_words_in_a_listing_do_not_end_the_polls(install):
    install("sacct", "echo 'accounting storage is disabled'")
    [letter] = poll_once()
    assert "no known header" in letter.reason


def test_no_command_at_all_is_said(install):
    [letter] = poll_once()
    assert "PATH" in letter.reason


@pytest.mark.parametrize(("user", "warnings"), [("alice", 0), ("1001", 1), ("nobody", 1)])
def test_an_owner_whose_name_does_not_resolve_is_warned_of_once(caplog, user, warnings):
    def ask():
        yield Idle(0)
        return Listing("queue", [SlurmJob(id="7", state="pending", accounted=False, user=user)])

    snapshots = Snapshots("squeue", ask, Settings(), lambda _: None)
    for _ in range(2):
        list(snapshots.take())
    assert caplog.text.count("may not know the site's users") == warnings
