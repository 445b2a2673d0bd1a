"""Wall time for a profile. Its timestamps count from the host's boot, and nothing in it ties the two together."""

import re
import time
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


class Start(NamedTuple):
    """The wall time that is given to the earliest dispatch, and the manifest's word for where it came from."""

    unix_ns: int
    clock: str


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
