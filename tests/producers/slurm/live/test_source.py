import sqlite3
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest

from batchscope.producers.slurm.live import source
from batchscope.runtime.settings import Settings
from batchscope.schemas import samples
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.errors import BatchscopeError
from batchscope.schemas.stream import Idle, Position
from deploy.local.network import free_port
from tests.support.slurm_live import CAPTURES, captured, column_by_task, post, replay, task_row

MIB = 2**20
T = 1_700_000_000


class Listener:
    """The real source and server, with the test in the pump's place."""

    def __init__(self, folder, **settings):
        self.port = free_port()
        self.settings = Settings(data=folder, slurm_listen=str(self.port), **settings)
        self.positions, self.letters, self.samples = {}, [], {}
        self.source = source.listen(self.settings, self.positions.get)

    def close(self):
        self.source.close()

    def restart(self):
        self.close()
        self.source = source.listen(self.settings, self.positions.get)

    def send(self, *bodies):
        for body in bodies:
            assert post(self.port, body) == 204
        self.drain()

    def drain(self, save=True):
        for item in self.source:
            if isinstance(item, Idle):
                if item.seconds:
                    return
            elif isinstance(item, Position):
                if save:
                    self.positions[item.key] = item.value
            elif isinstance(item, DeadLetter):
                self.letters.append(item)
            else:
                assert samples.fault(item) is None
                for series in item.series:
                    self._keep(series)

    def _keep(self, series):
        who = tuple(series.dimensions.get(name) for name in ("job", "step", "task", "instance"))
        for metric, column in series.values.items():
            for second, value in zip(series.seconds, column, strict=True):
                if np.isfinite(value):
                    first = self.samples.setdefault((metric, who, series.origin, int(second)), value)
                    assert first == value, "a sample is final"

    def values(self, metric, *task):
        found = sorted(
            (key[3], v) for key, v in self.samples.items() if key[0] == metric and key[1][: len(task)] == task
        )
        return [value for _, value in found]

    def rows_in(self, table):
        with closing(sqlite3.connect(self.settings.data / "slurm-spool/spool.sqlite")) as spool:
            return spool.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.fixture
def listener(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(closing(Listener(tmp_path_factory.mktemp("data"), **settings)))


def lustre(second, reads):
    return f"filesystem,host=n1,job=7,step=0 Reads={reads}i,ReadMB=0,Writes=0i,WriteMB=0 {second}\n".encode()


@pytest.mark.parametrize("name", CAPTURES)
def test_replayed_requests_give_the_known_loads(listener, shared_data, name):
    live, requests, job = listener(), captured(shared_data, name), CAPTURES[name][1]
    replay(live.port, requests)
    live.drain()
    assert live.letters == []

    cores = 0.1 if name == "22.05" else 0.05  # each release's jobs/multi.sh
    # By rank: that much CPU, 1 MiB of growth a second, 2 MiB written and 1 MiB read a second, nothing.
    assert np.mean(live.values("task.cpu_cores", job, "0", "0")) == pytest.approx(cores, rel=0.1)
    written = column_by_task(requests, "RSS")
    seconds = [second for second, _ in written[job, "0", "1"]]
    memory = live.values("task.rss_bytes", job, "0", "1")
    assert (max(memory) - memory[0]) / (seconds[-1] - seconds[0]) == pytest.approx(MIB, rel=0.1)
    for metric, rate in (("task.write_bytes", 2 * MIB), ("task.read_bytes", MIB)):
        assert sum(live.values(metric, job, "0", "2")) / (seconds[-1] - seconds[0]) == pytest.approx(rate, rel=0.1)
    assert np.mean(live.values("task.cpu_cores", job, "0", "3")) < 0.005
    for task, rows in column_by_task(requests, "CPUTime").items():
        assert sum(live.values("task.cpu_seconds", *task)) == pytest.approx(sum(value for _, value in rows)), task
        assert len(live.values("task.rss_bytes", *task)) == len(dict(rows))

    power = live.values("node.power_watts")
    assert 200 <= min(power) < 205 and 254 < max(power) <= 259
    reads = live.values("node.lustre_reads_per_second")
    assert np.mean(reads) == pytest.approx(4, rel=0.05) and max(reads) <= 8
    assert np.median(live.values("node.lustre_write_bytes_per_second")) == MIB
    assert not [key for key in live.samples if "gpu" in key[0]]


@pytest.mark.parametrize("name", ["22.05", "26.05"])
def test_rows_split_over_requests_and_crashes_change_no_sample(listener, shared_data, name):
    requests = captured(shared_data, name)[:6]
    calm, shaken = listener(), listener()
    replay(calm.port, requests)
    calm.drain()
    for request in requests:
        lines = request["body"].encode().splitlines(keepends=True)
        for piece in (lines[:-3], lines[-3:]):
            assert post(shaken.port, b"".join(piece)) == 204
            shaken.drain(save=False)
            assert shaken.rows_in("requests") == 1
            if piece == lines[-3:]:
                shaken.restart()
            else:
                shaken.positions[source.POSITION] = str(int(shaken.positions.get(source.POSITION, 0)) + 1)
            shaken.drain()
    assert shaken.samples == calm.samples
    assert shaken.rows_in("requests") == 0


def test_an_amount_in_a_second_already_sent_is_carried_across_a_restart(listener):
    live = listener()
    live.send(task_row(T, 0) + task_row(T + 10, 5), task_row(T + 10, 2))
    live.restart()
    live.send(task_row(T + 20, 3))
    assert live.values("task.cpu_seconds") == [5, 5]


def test_a_silent_series_gives_up_what_it_held_and_is_forgotten(listener, monkeypatch):
    live = listener()
    unfinished = b"".join(task_row(T, job=8).splitlines(keepends=True)[:3])
    live.send(task_row(T, 0) + task_row(T + 10, 5), task_row(T + 10, 2), unfinished)
    assert live.rows_in("series") == 2
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    live.drain()
    live.drain()
    assert live.values("task.cpu_seconds", "7") == [5, 2]
    assert live.values("task.rss_bytes", "8") == [102400]
    assert live.rows_in("series") == 0


def test_a_series_joined_midway_keeps_its_first_amount_and_its_first_total(listener):
    live = listener()
    live.send(task_row(T, 4) + task_row(T + 10, 5), lustre(T, 9000) + lustre(T + 10, 9040))
    assert live.values("task.cpu_seconds") == [4, 5]
    assert live.values("task.cpu_cores") == [0.5]
    assert live.values("node.lustre_reads_per_second") == [4]


def test_no_rate_spans_a_lost_request_or_a_requeue(listener):
    live = listener()
    for start, first in ((T, 0), (T + 300, 10), (T + 900, 0)):
        live.send(task_row(start, first) + task_row(start + 10, 10))
    assert live.values("task.cpu_cores") == [1, 1, 1]
    assert live.values("task.cpu_seconds") == [10] * 4
    live.send(lustre(T, 0) + lustre(T, 9000), lustre(T + 200, 0) + lustre(T + 201, 9800) + lustre(T + 211, 9840))
    assert live.values("node.lustre_reads_per_second") == [4]


def test_a_request_sent_twice_counts_once(listener):
    live = listener()
    body = task_row(T, 0) + task_row(T + 10, 5)
    live.send(body, body, task_row(T + 20, 5))
    assert live.values("task.cpu_seconds") == [5, 5]


def test_the_power_of_several_gpus_is_added_up_across_requests(listener):
    live = listener()
    live.send(*(f"GPU{n}Power,host=n1,job=7,step=0 value=100 {T + s}".encode() for s in (0, 5) for n in (0, 1)))
    assert live.values("node.gpu_power_watts") == [200, 200]


@pytest.mark.parametrize("nan", ["nan", "-nan", "inf"])
def test_nan_in_gpu_utilization_costs_that_value_alone(listener, nan):
    """https://github.com/SchedMD/slurm/commit/eb9dbf710e"""
    live = listener(slurm_gpu_accounting=True)
    grouped = f"task,host=n1,job=7,step=0,task=0 CPUTime=3,GPUMemMB=64i,GPUUtilization={nan},RSS=100i {T + 2}"
    live.send(task_row(T, 1, GPUMemMB=64, GPUUtilization=nan), task_row(T + 1, 2, GPUUtilization=50), grouped.encode())
    assert live.values("task.gpu_utilization_percent") == [50]
    assert live.values("task.gpu_memory_bytes") == [64 * MIB] * 2
    assert live.values("task.cpu_seconds") == [1, 2, 3]
    assert live.letters == []


def test_slurm_is_answered_while_nothing_is_forwarded_until_the_spool_is_full(listener, caplog):
    """https://github.com/SchedMD/slurm/commit/167e184942"""
    live = listener(slurm_spool_megabytes=0.005)
    answers = [post(live.port, task_row(T + second)) for second in range(20)]
    taken = answers.count(204)
    assert 0 < taken < 20 and answers == [204] * taken + [503] * (20 - taken)
    assert caplog.text.count("the spool is full") == 1
    live.restart()
    assert post(live.port, task_row(T + taken)) == 503
    live.drain()
    live.send(task_row(T + taken))
    assert live.values("task.cpu_seconds") == [1] * (taken + 1)


def test_bad_lines_cost_themselves_and_one_message_for_each_cause(listener):
    live = listener()
    bad = [
        b"\xff\xfe",
        b"RSS,job=7,step=0,task=0,host=n1 value=many %d" % T,
        b"RSS,job=7,step=0,task=0,host=n1 value=1 %d000" % T,
        b"RSS,job=7,step=0,host=n1 value=1 %d" % T,
        b"RSS,job=7,step=0,task=0,host=%s value=1 %d" % (b"n" * 600, T),
        b"cpu,host=n1 idle=3 %d" % T,
        b"energy,host=n1 Power=3i %d" % T,
    ]
    live.send(*(task_row(T + n).replace(b"RSS", b"\n".join([*bad, b"RSS"])) for n in range(5)))
    assert live.values("task.rss_bytes") == [102400] * 5
    assert [letter.origin for letter in live.letters] == [f"request from 127.0.0.1, line {n}" for n in range(3, 10)]


def test_a_spool_serves_one_listener_and_none_older_than_its_format(listener):
    live = listener()
    with pytest.raises(BatchscopeError, match="another listener"):
        source.listen(live.settings, live.positions.get)
    live.close()
    with closing(sqlite3.connect(live.settings.data / "slurm-spool/spool.sqlite")) as spool:
        spool.execute("PRAGMA user_version = 99")
    with pytest.raises(BatchscopeError, match="Upgrade"):
        live.restart()
