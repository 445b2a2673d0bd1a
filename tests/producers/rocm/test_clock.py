import socket
import time
from datetime import datetime

import pytest

from batchscope.producers.rocm.clock import Boot, start_of, tie
from tests.support.rocm import DATE, DATE_SECONDS, events_of, write_workload

SECOND = 10**9


@pytest.mark.parametrize(
    ("written", "meant", "clock"),
    [
        ("Thu Sep 22 10:39:07 2022 (CDT)", "2022-09-22T10:39:07-05:00", "sysinfo_date"),
        ("Thu 21 Mar 2024 04:16:46 PM  (CDT)", "2024-03-21T16:16:46-05:00", "sysinfo_date"),
        ("Thu 21 Mar 2024 16:16:46  (-0330)", "2024-03-21T16:16:46-03:30", "sysinfo_date"),
        ("Wed Sep  7 19:50:13 2022 ()", "2022-09-07T19:50:13Z", "sysinfo_date_as_utc"),
        ("Do 21 Mär 2024 16:16:46 (CET)", "1970-01-01T00:00:05Z", "file_time"),
        ("", "1970-01-01T00:00:05Z", "file_time"),
    ],
)
def test_start_says_where_it_came_from(written, meant, clock):
    assert start_of(written, 5 * 10**9) == (int(datetime.fromisoformat(meant).timestamp()) * 10**9, clock)


@pytest.mark.parametrize(
    ("system", "booted_before", "written_after", "clock"),
    [
        ({"hostname": "gpu01.example.org", "timestamp": DATE}, 1000, 86400, "same_boot"),
        ({"hostname": "gpu02", "timestamp": DATE}, 1000, 60, "sysinfo_date"),
        ({"hostname": "gpu01", "timestamp": DATE}, -10, 86400, "sysinfo_date"),
        ({"hostname": "gpu01", "timestamp": DATE}, 10, 60, "sysinfo_date"),
        ({"hostname": "gpu01", "timestamp": DATE.replace("UTC", "")}, 1000, 60, "sysinfo_date_as_utc"),
        ({}, 1000, 60, "same_boot"),
        ({}, 1000, 86400, "file_time"),
    ],
    ids=["here", "other host", "rebooted", "after its file", "unknown zone", "just written", "undated copy"],
)
def test_this_boot_is_used_only_with_evidence(system, booted_before, written_after, clock):
    boot = Boot("gpu01", (DATE_SECONDS - booted_before) * SECOND)
    start = tie(system, 1020 * SECOND, 1030 * SECOND, (DATE_SECONDS + written_after) * SECOND, boot)
    assert start.clock == clock
    assert (start.unix_ns == (DATE_SECONDS + 20) * SECOND) == (clock == "same_boot")


@pytest.mark.skipif(not hasattr(time, "CLOCK_BOOTTIME"), reason="needs Linux")
def test_dispatch_of_this_boot_gets_its_true_time(tmp_path):
    before, start, after = time.time_ns(), time.clock_gettime_ns(time.CLOCK_BOOTTIME), time.time_ns()
    folder = write_workload(tmp_path, [("copy", 0, start, start + 10)])
    date = time.strftime("%a %b %d %H:%M:%S %Y (UTC)", time.gmtime(time.time() - 5))
    (folder / "sysinfo.csv").write_text(f"hostname,gpu_arch,timestamp\n{socket.gethostname()},gfx90a,{date}\n")
    event, last = events_of(folder)
    assert last.manifest.clock == "same_boot"
    assert before - SECOND < start + event.chunk.wall_offset_ns < after + SECOND
