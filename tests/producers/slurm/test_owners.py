import os
import pwd
import shutil
import sqlite3
from pathlib import Path

import pytest

import batchscope
from batchscope.processors.minutes.fold import MinuteFold
from batchscope.producers.files.paths import read
from batchscope.producers.slurm.watch import watch
from batchscope.query.jobs.listing import JobFilter, find
from batchscope.query.jobs.report import UnknownJob, report
from batchscope.query.viewer import ADMIN, Viewer
from batchscope.runtime.settings import Settings
from batchscope.schemas.samples import SampleBatch
from batchscope.schemas.slurm_jobs import SlurmJobBatch
from batchscope.schemas.statistics import StatBatch
from batchscope.schemas.stream import Position
from tests.support.condor import only
from tests.support.jobs import slurm_job
from tests.support.ledger import feed
from tests.support.stores import sqlite_store

BUNDLED = Path(batchscope.__file__).parent / "samples/slurm/alice"
ON_NODE_1, ON_NODE_2 = BUNDLED / "102_0_node01.h5", BUNDLED / "102_0_node02.h5"
SETTINGS = Settings(cluster="alpha")
ALICE, BOB = Viewer("alice"), Viewer("bob")


def put(folder, *files):
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, folder)
    return folder


def users_in(items):
    return [profile.user for batch in only(SlurmJobBatch, items) for profile in batch.profiles]


@pytest.fixture
def store():
    with sqlite_store() as opened:
        yield opened


def load(store, *paths):
    items = list(read(paths, SETTINGS))
    results = MinuteFold(sqlite3.connect(":memory:"), SETTINGS).apply(only(SampleBatch, items)).results
    store.put_statistics(only(StatBatch, results))
    feed(store, items + results)


def listed(store, viewer):
    return [(job.job, job.user) for job in find(store, viewer, JobFilter()).jobs]


def test_a_job_with_profiles_alone_is_listed_and_reported_for_the_user_of_its_folder(tmp_path, store):
    put(tmp_path / "alice", ON_NODE_1, ON_NODE_2)
    load(store, tmp_path)
    load(store, tmp_path)
    assert listed(store, ALICE) == listed(store, ADMIN) == [("102", "alice")]
    own = [track for track in report(store, ADMIN, "102").tracks if not track.whole_nodes]
    assert report(store, ALICE, "102").tracks == own != []
    assert listed(store, BOB) == []
    with pytest.raises(UnknownJob):
        report(store, BOB, "102")


def test_the_schedulers_record_overrides_the_folder(tmp_path, store):
    load(store, put(tmp_path / "bob", ON_NODE_1).parent)
    slurm_job(store, "102", user="alice")
    assert (listed(store, ADMIN), listed(store, BOB)) == ([("102", "alice")], [])
    with pytest.raises(UnknownJob):
        report(store, BOB, "102")


def test_a_file_in_ones_own_folder_does_not_open_the_other_samples_of_that_id(tmp_path, store):
    load(store, put(tmp_path / "profiles/bob", ON_NODE_1).parent, put(tmp_path / "loose", ON_NODE_2))
    shown = report(store, BOB, "102")
    assert (shown.tracks, shown.tasks, shown.run.cpu_seconds, shown.run.peak_memory_bytes) == ([], [], None, None)
    assert len({task.instance for task in report(store, ADMIN, "102").tasks}) == 2


def test_a_job_with_files_in_two_folders_is_neither_users(tmp_path, store):
    put(tmp_path / "alice", ON_NODE_1, ON_NODE_2)
    put(tmp_path / "bob", ON_NODE_1)
    load(store, tmp_path)
    assert (listed(store, ADMIN), listed(store, ALICE), listed(store, BOB)) == ([("102", None)], [], [])


def test_a_folder_further_down_or_a_link_names_nobody(tmp_path):
    put(tmp_path / "profiles/bob/alice", ON_NODE_1)
    (tmp_path / "profiles/bob" / ON_NODE_2.name).symlink_to(ON_NODE_2)
    assert users_in(read([tmp_path / "profiles"], SETTINGS)) == []


def test_a_folder_that_has_its_owners_name_counts_at_any_depth(tmp_path):
    me = pwd.getpwuid(os.getuid()).pw_name
    put(tmp_path / "a/b" / me, ON_NODE_1)
    assert users_in(read([tmp_path], SETTINGS)) == [me]


def test_watching_gives_the_same_users(tmp_path):
    put(tmp_path / "alice", ON_NODE_1)
    put(tmp_path / "bob/alice", ON_NODE_2)
    items = [item for item in watch([tmp_path], SETTINGS, lambda _: None, once=True) if not isinstance(item, Position)]
    assert users_in(items) == ["alice"]
