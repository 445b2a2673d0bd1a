import subprocess
from collections import Counter

import psutil
import pytest

from batchscope.producers.host.agent import Schedule
from batchscope.producers.host.backlog import Backlog, Row
from batchscope.producers.host.node import Node
from batchscope.runtime.settings import Settings
from tests.support.host import FakeNode
from tests.support.processes import batchscope


def test_nodes_spread_over_the_period_and_each_has_six_samples_a_minute():
    schedules = [Schedule(f"node{number:05}", 10) for number in range(10_000)]
    assert max(Counter(int(schedule.after(0) * 10) for schedule in schedules).values()) < 150
    for schedule in schedules[:200]:
        moments = [schedule.after(1_800_000_000 - 0.0005)]
        for _ in range(59):
            moments.append(schedule.after(moments[-1] + 0.5))
        assert set(Counter(int(moment) // 60 for moment in moments).values()) == {6}


def test_a_full_backlog_keeps_the_newest_and_says_so_once(caplog):
    backlog = Backlog(max_bytes=200_000)
    for second in range(3000):
        backlog.add([Row("host", {"cluster": "c", "instance": "n"}, second, {"host.cpu_used_percent": second})])
    kept = [int(second) for taken in iter(backlog.take, []) for second in taken[0].series[0].seconds]
    assert 1000 < len(kept) < 3000
    assert kept == list(range(3000 - len(kept), 3000))
    assert len(caplog.messages) == 2
    assert caplog.messages[1].startswith(f"{3000 - len(kept)} samples")


def test_the_node_is_read_from_where_proc_and_sys_are_mounted(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "PROCFS_PATH", "/proc")
    clock = iter([0, 10])
    monkeypatch.setattr("batchscope.producers.host.node.time", type("Clock", (), {"monotonic": clock.__next__}))
    files = FakeNode(tmp_path)
    memory = {"MemTotal": 1000, "MemFree": 100, "MemAvailable": 400, "Buffers": 0, "Cached": 300, "Shmem": 0}
    files.write(
        "proc/meminfo", "".join(f"{key}: {kb} kB\n" for key, kb in (memory | {"Active": 0, "Inactive": 0}).items())
    )
    files.write("sys/class/net/eth0/device", "")
    files.write("sys/block/sda/device", "")

    def counters(n):
        files.write("proc/stat", f"cpu {200 * n} 0 {50 * n} {700 * n} {50 * n} 0 0 0 {100 * n} 0\n")
        interfaces = (f"{name}: {5000 * n}{' 0' * 7} {300 * n}{' 0' * 7}\n" for name in ("lo", "eth0", "bond0"))
        files.write("proc/net/dev", "\n\n" + "".join(interfaces))
        files.write(
            "proc/diskstats", "".join(f"8 0 {d} 0 0 {20 * n} 0 0 0 {40 * n} 0 0 0 0\n" for d in ("sda", "sda1"))
        )

    counters(1)
    node = Node(Settings(host_proc=tmp_path / "proc", host_sys=tmp_path / "sys"), pytest.fail)
    counters(2)
    values = node.read()
    df = subprocess.run(["df", "--output=pcent", "/"], capture_output=True, text=True, check=True).stdout
    assert values.pop("system_disk_used_percent") == pytest.approx(int(df.split()[1].rstrip("%")), abs=1.1)
    assert values.pop("cpu_load_percent") >= 0
    assert values == pytest.approx(
        {
            "cpu_used_percent": 25,
            "cpu_idle_percent": 75,
            "memory_used_percent": 60,
            "network_received_bytes_per_second": 500,
            "network_sent_bytes_per_second": 30,
            "disk_read_bytes_per_second": 1024,
            "disk_write_bytes_per_second": 2048,
        }
    )


def test_a_missing_data_disk_is_one_line(tmp_path):
    done = batchscope("produce", "host", "--data-disk", tmp_path / "none", expect=2)
    assert done.stderr == f"{tmp_path}/none: it is missing or out of reach. Give --data-disk a folder on that disk.\n"
