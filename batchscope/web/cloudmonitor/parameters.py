"""Reads the parameters of a call for datapoints. One that is empty counts as left out."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

import msgspec

from batchscope.schemas.catalogue import Family
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.statistics import MINUTE
from batchscope.web.cloudmonitor.errors import Refused
from batchscope.web.cloudmonitor.metrics import DIMENSION_NAMES, METRICS, NAMESPACE, Served

Parameters = Mapping[str, str]

DAY = 86400
DEFAULT_DAYS = 7
MAX_DAYS = 31
DEFAULT_LENGTH = 1000
MAX_LENGTH = 1440
MAX_INSTANCES = 50
# The year 3000.
_LATEST = 32_503_680_000

_Instance = dict[str, str | int]


class Question(NamedTuple):
    metric: Served
    period: int
    # The objects of `Dimensions`, under the catalogue's names.
    instances: list[dict[str, str]]
    groupby: list[str] | None


class Range(NamedTuple):
    """Unix seconds. The start is excluded and the end included."""

    start: float
    end: float


class _Express(msgspec.Struct, forbid_unknown_fields=True):
    groupby: list[str] | None = None


def question(given: Parameters) -> Question:
    for name in ("Namespace", "MetricName"):
        if not given.get(name):
            raise WrongUsage(name, "it is missing", "DescribeMetricMetaList lists the values.")
    if given["Namespace"] != NAMESPACE:
        raise Refused("ResourceNotFound", f"Namespace: there is no {given['Namespace']!r}. Use {NAMESPACE}.")
    metric = METRICS.get(given["MetricName"])
    if metric is None:
        cause = f"there is no {given['MetricName']!r}"
        raise Refused("ResourceNotFound", f"MetricName: {cause}. DescribeMetricMetaList lists the metrics.")
    period = number(given, "Period", MINUTE)
    if period % MINUTE or period > DAY:
        raise WrongUsage("Period", f"{period} is not a multiple of {MINUTE} up to {DAY}", "Use 60, 300, 3600 or so.")
    return Question(metric, period, _instances(given, metric.family), _groupby(given, metric.family))


def number(given: Parameters, name: str, default: int) -> int:
    text = given.get(name) or str(default)
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) == 0:
        raise WrongUsage(name, f"{text!r} is not a whole number of 1 to 9 digits above 0", f"Try {default}.")
    return int(text)


def length(given: Parameters) -> int:
    return min(number(given, "Length", DEFAULT_LENGTH), MAX_LENGTH)


def time_range(given: Parameters, now: float) -> Range:
    end = _time(given, "EndTime", now)
    return checked(Range(_time(given, "StartTime", max(0, end - DEFAULT_DAYS * DAY)), end))


def checked(span: Range) -> Range:
    if not 0 <= span.start < span.end <= _LATEST:
        raise WrongUsage("StartTime", "it is not before EndTime", "Give an earlier start, and check the time zone.")
    # Local times that are 31 days apart span an hour more when the clocks go back.
    if span.end - span.start > MAX_DAYS * DAY + 3600:
        raise WrongUsage("StartTime", f"the range is over the limit of {MAX_DAYS} days", "Ask for it in parts.")
    return span


def _time(given: Parameters, name: str, default: float) -> float:
    text = given.get(name)
    if not text:
        return default
    try:
        # Without a zone it is this machine's local time: scripts send theirs, and a site's machines share a zone.
        seconds = int(text) / 1000 if text.isdecimal() else datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError, OSError):
        seconds = -1
    # Unix seconds, taken as milliseconds, would quietly find nothing in 1970.
    if not 0 <= seconds <= _LATEST or (text.isdecimal() and len(text) < 12):
        fix = "Write it as Unix milliseconds, 2026-03-01 14:30:00 or 2026-03-01T14:30:00Z."
        raise WrongUsage(name, f"{text!r} is not a time", fix)
    return seconds


def _instances(given: Parameters, family: Family) -> list[dict[str, str]]:
    try:
        decoded = msgspec.json.Decoder(list[_Instance] | _Instance).decode(given.get("Dimensions") or "[]")
    except msgspec.DecodeError as error:
        fix = 'Send JSON text such as [{"jobId": "job-102"}]; in Python, json.dumps makes it.'
        raise WrongUsage("Dimensions", f"cannot read it ({error})", fix) from None
    objects: list[_Instance] = decoded if isinstance(decoded, list) else [decoded]
    if len(objects) > MAX_INSTANCES:
        raise WrongUsage("Dimensions", f"it is over the limit of {MAX_INSTANCES} objects", "Ask for them in parts.")
    return [
        {_dimension("Dimensions", key, family): str(value) for key, value in each.items() if not _is_account(key)}
        for each in objects or [{}]
    ]


def _groupby(given: Parameters, family: Family) -> list[str] | None:
    try:
        keys = msgspec.json.decode(given.get("Express") or "{}", type=_Express).groupby
    except msgspec.DecodeError as error:
        raise WrongUsage("Express", f"cannot read it ({error})", 'Write it as {"groupby": ["instanceId"]}.') from None
    return None if keys is None else [_dimension("Express", key, family) for key in keys if not _is_account(key)]


def _is_account(key: str) -> bool:
    """`userId` is the Alibaba account, which here selects nothing."""
    return key.lower() == "userid"


def _dimension(place: str, key: str, family: Family) -> str:
    for dimension in family.dimensions:
        if key.lower() == DIMENSION_NAMES[dimension].lower():
            return dimension
    known = ", ".join(DIMENSION_NAMES[dimension] for dimension in family.dimensions)
    raise WrongUsage(place, f"this metric has no dimension {key!r}", f"It has {known}.")
