"""Wall time for a profile. Its timestamps count from the host's boot, and nothing in it ties the two together."""

import re
import socket
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from batchscope.schemas.workloads import NANOSECONDS

# The locale's form of the date, then the zone's abbreviation, which can be empty.
DATE = re.compile(r"(?P<date>[^(]*)(\((?P<zone>.*)\))?\s*")
DATE_FORMATS = ("%a %b %d %H:%M:%S %Y", "%a %d %b %Y %I:%M:%S %p", "%a %d %b %Y %H:%M:%S")
NUMERIC_ZONE = re.compile(r"(?P<sign>[-+])(?P<hours>\d\d)(?P<minutes>\d\d)?")
# Hours east of UTC. CST and IST are left out, since each is the name of several large zones.
ZONES = {
    "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3,
    "EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8,
    "HKT": 8, "AWST": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
}  # fmt: skip
# The manifest's words for how the clocks were tied, the most exact first.
CLOCKS = ("same_boot", "sysinfo_date", "sysinfo_date_as_utc", "file_time")
# A date that is read as UTC can be this much later than the true one.
EASTMOST_ZONE_NS = 14 * 3600 * NANOSECONDS
# File systems round their times, and the clock of a file server can lag.
FILE_SLACK_NS = 5 * NANOSECONDS
# How long after its last dispatch a profiler may take to write its files.
WRITING_NS = 600 * NANOSECONDS


class Boot(NamedTuple):
    host: str
    unix_ns: int


class Start(NamedTuple):
    """The wall time that is given to the earliest dispatch, and the manifest's word for where it came from."""

    unix_ns: int
    clock: str


def this_boot() -> Boot | None:
    if not hasattr(time, "CLOCK_BOOTTIME"):
        return None
    return Boot(socket.gethostname(), time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME))


def tie(system: Mapping[str, str], first_ns: int, last_ns: int, file_time_ns: int, boot: Boot | None) -> Start:
    """`first_ns` and `last_ns` are the earliest and the latest start, as the profile has them."""
    recorded = start_of(system.get("timestamp", ""), file_time_ns)
    if boot is None or system.get("hostname", boot.host).partition(".")[0] != boot.host.partition(".")[0]:
        return recorded
    written_after_ns = file_time_ns - (boot.unix_ns + last_ns)
    if recorded.clock == "file_time":
        # With no date, the only sign is that by this boot's clock the files were written just after the dispatches.
        is_same = written_after_ns <= WRITING_NS
    else:
        doubt_ns = 0 if recorded.clock == "sysinfo_date" else EASTMOST_ZONE_NS
        is_same = "hostname" in system and recorded.unix_ns - doubt_ns >= boot.unix_ns
    return Start(boot.unix_ns + first_ns, "same_boot") if is_same and written_after_ns >= -FILE_SLACK_NS else recorded


def start_of(sysinfo_date: str, file_time_ns: int) -> Start:
    match = DATE.fullmatch(sysinfo_date)
    local_seconds = _seconds_as_if_utc(match["date"].strip()) if match else None
    if match is None or local_seconds is None:
        return Start(file_time_ns, "file_time")
    east = _seconds_east(match["zone"] or "")
    if east is None:
        return Start(local_seconds * NANOSECONDS, "sysinfo_date_as_utc")
    return Start((local_seconds - east) * NANOSECONDS, "sysinfo_date")


def _seconds_as_if_utc(date: str) -> int | None:
    for date_format in DATE_FORMATS:
        try:
            return int(datetime.strptime(date, date_format).replace(tzinfo=UTC).timestamp())
        except ValueError:
            continue
    return None


def _seconds_east(zone: str) -> int | None:
    if zone in ZONES:
        return ZONES[zone] * 3600
    if numeric := NUMERIC_ZONE.fullmatch(zone):
        seconds = int(numeric["hours"]) * 3600 + int(numeric["minutes"] or 0) * 60
        return -seconds if numeric["sign"] == "-" else seconds
    # Where this machine's own zone goes by that name, it is the likeliest.
    return {time.tzname[1]: -time.altzone, time.tzname[0]: -time.timezone}.get(zone)
