"""Calendar days, weeks, months and years in a time zone."""

import difflib
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from batchscope.schemas.errors import WrongUsage

Period = Literal["day", "week", "month", "year"]


def zone_of(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        known = {each.lower(): each for each in sorted(available_timezones())}
        if (typed := name.lower()[:100]) in known:
            return ZoneInfo(known[typed])
        close = [each for each in known if each.endswith(f"/{typed}")] or difflib.get_close_matches(typed, known, 1)
        fix = f"Did you mean {known[close[0]]}?" if close else "Write it as Europe/Berlin or UTC."
        raise WrongUsage("timezone", f"{name[:100]!r} is not a time zone", fix) from None


def start_of(period: Period, moment: float, zone: tzinfo, shift: int = 0) -> int:
    """Of the period that holds the moment, or of one `shift` periods later. A week starts on Monday."""
    day = datetime.fromtimestamp(moment, zone).date()
    match period:
        case "day":
            day += timedelta(shift)
        case "week":
            day += timedelta(7 * shift - day.weekday())
        case "month":
            year, month = divmod(12 * day.year + day.month - 1 + shift, 12)
            day = date(year, month + 1, 1)
        case "year":
            day = date(day.year + shift, 1, 1)
    return int(datetime.combine(day, time(), zone).timestamp())


def starts(period: Period, start: int, end: int, zone: tzinfo) -> Iterator[int]:
    """Of each period that the span overlaps."""
    at = start_of(period, start, zone)
    while at < end:
        yield at
        at = start_of(period, at, zone, 1)


def iso(moment: float, zone: tzinfo) -> str:
    return datetime.fromtimestamp(moment, zone).isoformat(timespec="seconds")
