from datetime import datetime

import pytest

from batchscope.producers.rocm.clock import start_of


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
