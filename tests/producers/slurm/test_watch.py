import fcntl
import os
import shutil
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

import batchscope
from batchscope.producers.slurm import watch
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.samples import SampleBatch
from batchscope.schemas.stream import Idle, Position

BUNDLED = Path(batchscope.__file__).parent / "samples/slurm/alice"
GOOD = BUNDLED / "102_2_node01.h5"
DAY = 86400


class Watcher:
    """Runs passes on a clock that only the test moves, and keeps what a transport would."""

    def __init__(self, folder):
        self.folder, self.positions, self.refused, self.now = folder, {}, [], time.time() + 1
        self.restart()

    def restart(self):
        self.source = watch.watch([self.folder], Settings(), self.positions.get, once=False)

    def look(self, after=watch.PASS_SECONDS):
        """The jobs that one pass read."""
        self.now += after
        jobs = set()
        while not isinstance(item := next(self.source), Idle):
            if isinstance(item, Position):
                self.positions[item.key] = item.value
            elif isinstance(item, DeadLetter):
                self.refused.append(str(item))
            elif isinstance(item, SampleBatch) and item.family == "node":
                jobs.add(int(item.series[0].origin.partition(".")[0]))
        return jobs

    def add(self, job, content=None, user="alice"):
        path = self.folder / user / f"{job}_0_node01.h5"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(GOOD.read_bytes() if content is None else content)
        return path

    def settle(self):
        for _ in range(3):
            self.restart()
            self.look(after=watch.SETTLE_SECONDS)


@pytest.fixture
def watcher(tmp_path, monkeypatch):
    watcher = Watcher(tmp_path / "profile")
    monkeypatch.setattr(watch, "time", SimpleNamespace(time=lambda: watcher.now))
    return watcher


def test_each_file_is_read_once_across_restarts(watcher):
    watcher.add(5)
    assert [watcher.look(), watcher.look()] == [{5}, set()]
    watcher.add(3, user="bob")
    assert watcher.look() == {3}
    watcher.add(4)
    watcher.restart()
    assert [watcher.look(), watcher.look(), watcher.refused] == [{4}, set(), []]


def test_old_times_hide_neither_a_copied_file_nor_a_moved_folder(watcher, tmp_path):
    (archive := tmp_path / "archive").mkdir()
    shutil.copy(GOOD, archive / "1_0_node01.h5")
    watcher.add(5)
    watcher.settle()
    os.utime(watcher.add(2), (0, 0))
    archive.rename(watcher.folder / "carol")
    watcher.restart()
    assert watcher.look() == {1, 2}


def test_file_is_found_although_the_folder_seems_unchanged(watcher, monkeypatch):
    for job in range(30):
        watcher.add(job)
    real = watch._stamp_of
    monkeypatch.setattr(watch, "_stamp_of", lambda status: (0, 0, 0) if status.st_mode & 0o40000 else real(status))
    watcher.look(), watcher.look()
    watcher.add(99)
    assert watcher.look() == {99}


@pytest.mark.parametrize("restarts", [False, True])
def test_file_overwritten_by_a_requeued_job_is_read_again(watcher, restarts):
    watcher.add(5)
    watcher.settle()
    watcher.add(5, (BUNDLED / "102_1_node01.h5").read_bytes())
    if restarts:
        watcher.restart()
    assert watcher.look() == {5}


@pytest.mark.parametrize("name", ["live-copy_102_0_node01.h5", "live-copy_104_0_node01.h5", None])
def test_unfinished_file_waits_and_is_reported_once_if_it_never_finishes(watcher, shared_data, name):
    running = (shared_data / "slurm/damaged" / name).read_bytes() if name else b""
    watcher.add(1, running), watcher.add(2, running)
    watcher.settle()
    watcher.add(1)
    assert (watcher.look(), watcher.refused) == ({1}, [])
    watcher.restart()
    watcher.look(), watcher.look(after=8 * DAY), watcher.look(), watcher.settle()
    (line,) = watcher.refused
    assert "2_0_node01.h5: it never finished" in line


def test_locked_file_is_read_when_the_lock_goes(watcher):
    with watcher.add(1).open("r+b") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)
        assert watcher.look() == set()
    assert (watcher.look(), watcher.refused) == ({1}, [])


def test_missing_folder_and_damaged_file_are_reported_once(watcher):
    watcher.look(), watcher.look()
    watcher.add(1, GOOD.read_bytes()[:100] + b"\xff" * 20000), watcher.add(2)
    assert [watcher.look(), watcher.look()] == [{2}, set()]
    missing, damaged = watcher.refused
    assert "cannot watch it" in missing
    assert "1_0_node01.h5: it is damaged" in damaged


def test_once_ends_after_one_pass(watcher):
    watcher.add(1)
    assert not any(isinstance(item, Idle) for item in watch.watch([watcher.folder], Settings(), {}.get, once=True))


def test_old_files_cost_few_calls_and_no_saved_state(watcher, monkeypatch):
    first = watcher.add(0)
    for job in range(1, 10_000):
        first.with_name(f"{job}_0_node01.h5").hardlink_to(first)
    calls, batches, lstat = Counter(), watch.files.batches, os.lstat
    with monkeypatch.context() as patch:
        patch.setattr(watch.files, "batches", lambda *_: [])  # only to spare the time of reading the backlog
        watcher.settle()
    monkeypatch.setattr(watch.files, "batches", lambda *given: calls.update(["open"]) or batches(*given))
    watcher.restart()
    assert (watcher.look(), calls) == (set(), {})
    monkeypatch.setattr(os, "lstat", lambda path: calls.update(["stat"] * str(path).endswith(".h5")) or lstat(path))
    for job in range(20_000, 20_005):
        watcher.add(job)
        assert watcher.look() == {job}
    assert calls["open"] == 5
    assert 5 < calls["stat"] < 5 * 25
    assert sum(map(len, watcher.positions.values())) < 1000
