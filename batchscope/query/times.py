"""Times and lengths of time, as people type them."""

import re
import time
from datetime import UTC, datetime, timedelta, tzinfo

from batchscope.schemas.errors import WrongUsage

_DAY = 86400
_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        _DAY: "d day days",
        7 * _DAY: "w week weeks",
    }.items()
    for name in names.split()
}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?([a-z]+) ?"


def parse_time(place: str, text: str, now: float | None = None, zone: tzinfo = UTC) -> float:
    """Unix seconds. A time without a zone is in `zone`."""
    now = time.time() if now is None else now
    typed = " ".join(text.lower().split())
    midnight = datetime.fromtimestamp(now, zone).replace(hour=0, minute=0, second=0, microsecond=0)
    named = {"now": now, "today": midnight.timestamp(), "yesterday": (midnight - timedelta(1)).timestamp(), "0": 0}
    if typed in named:
        return named[typed]
    if (ago := _seconds(re.sub(r"^(now ?)?- ?| ago$", "", typed))) is not None:
        return max(0, now - ago)
    # Eight digits are a date, and fewer are more likely a year or a length than a day in 1970.
    if re.fullmatch(r"\d{9,10}(\.\d+)?", typed):
        return float(typed)
    if re.fullmatch(r"\d{13}", typed):
        return int(typed) / 1000
    if re.fullmatch(r"\d{4}-\d\d", typed):
        typed += "-01"
    try:
        moment = datetime.fromisoformat(re.sub(r" ?UTC$", "Z", typed.upper()).replace("/", "-"))
    except ValueError:
        fix = "Write it as 2026-03-01, 2026-03-01T14:30 (UTC), Unix seconds, or 2h for two hours ago."
        raise WrongUsage(place, f"{text!r} is not a time", fix) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


def parse_duration(place: str, text: str) -> float:
    """Seconds, from a plain number of them or from text such as `5m` or `1h30m`."""
    typed = text.strip().lower()
    seconds = _seconds(f"{typed}s" if typed.isdecimal() else typed)
    if seconds is None:
        raise WrongUsage(place, f"{text!r} is not a length of time", "Write it as seconds, or as 5m, 1h or 1d.")
    return seconds


def may_mean_months(text: str) -> bool:
    """`1M` is read as a minute here, and is a month in Grafana and Elasticsearch."""
    return bool(re.search(r"\d ?M(?![A-Za-z])", text))


def iso(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _seconds(text: str) -> float | None:
    amounts = re.findall(_AMOUNT, text)
    if not re.fullmatch(f"(?:{_AMOUNT})+", text) or any(unit not in _UNITS for _, unit in amounts):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in amounts)
