"""The four actions. Each gives the fields of its answer."""

import base64
import hashlib
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import msgspec

from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import WrongUsage
from batchscope.stores.opening import open_store
from batchscope.web.cloudmonitor import datapoints, metrics, parameters
from batchscope.web.cloudmonitor.datapoints import Datapoint, Keys
from batchscope.web.cloudmonitor.parameters import Question, Range
from batchscope.web.cloudmonitor.signatures import Call

Answer = dict[str, object]

_DEFAULT_PAGE_SIZE = 30


class _Token(NamedTuple):
    """Where the next page starts. It holds the range, so that a default end does not move between pages."""

    fingerprint: str
    span: Range
    after: Keys
    # For a list, the time of the datapoint that `after` names.
    time: int


def _meta_list(call: Call, settings: Settings, now: float) -> Answer:
    given = call.parameters
    size = parameters.number(given, "PageSize", _DEFAULT_PAGE_SIZE)
    skipped = (parameters.number(given, "PageNumber", 1) - 1) * size
    found = [
        resource
        for resource in map(metrics.resource, metrics.METRICS)
        if all(given.get(name) in (None, "", resource[name]) for name in ("Namespace", "MetricName", "Labels"))
    ]
    return {"TotalCount": str(len(found)), "Resources": {"Resource": found[skipped : skipped + size]}}


def _list(call: Call, settings: Settings, now: float) -> Answer:
    question = parameters.question(call.parameters)
    token = _token(call, question, now)
    rest = Range(max(token.span.start, token.time - 1), token.span.end)
    with closing(open_store(settings)) as store:
        points = datapoints.in_order(store, question, rest)
        return _page(call, question, token, (p for p in points if (p.time, p.keys) > (token.time, token.after)))


def _last(call: Call, settings: Settings, now: float) -> Answer:
    question = parameters.question(call.parameters)
    token = _token(call, question, now)
    with closing(open_store(settings)) as store:
        points = datapoints.latest(store, question, token.span)
    return _page(call, question, token, (point for point in points if point.keys > token.after))


def _data(call: Call, settings: Settings, now: float) -> Answer:
    question = parameters.question(call.parameters)
    question = question._replace(groupby=question.groupby or [])
    span, length = parameters.time_range(call.parameters, now), parameters.length(call.parameters)
    with closing(open_store(settings)) as store:
        points = list(islice(datapoints.in_order(store, question, span), length + 1))
    answer = _answer(call, question, points[:length])
    if len(points) > length:
        answer["Message"] = f"Only the first {length} datapoints are here. Use a longer Period, or DescribeMetricList."
    return answer


def _page(call: Call, question: Question, token: _Token, rest: Iterable[Datapoint]) -> Answer:
    length = parameters.length(call.parameters)
    points = list(islice(rest, length + 1))
    answer = _answer(call, question, points[:length])
    if len(points) > length:
        following = token._replace(after=points[length - 1].keys, time=points[length - 1].time)
        answer["NextToken"] = base64.urlsafe_b64encode(msgspec.json.encode(following)).decode()
    return answer


def _answer(call: Call, question: Question, points: Iterable[Datapoint]) -> Answer:
    rows = [
        {"timestamp": time * 1000, "userId": call.key_id, **dict(keys), "Minimum": low, "Average": avg, "Maximum": high}
        for time, keys, low, avg, high in points
    ]
    # The protocol has the datapoints as JSON text inside the JSON.
    return {"Period": str(question.period), "Datapoints": msgspec.json.encode(rows).decode()}


def _token(call: Call, question: Question, now: float) -> _Token:
    """The one that was sent, or one for the first page."""
    asked = [call.action, question.metric.name, question.period, question.instances, question.groupby]
    fingerprint = hashlib.blake2b(msgspec.json.encode(asked, order="sorted"), digest_size=8).hexdigest()
    text = call.parameters.get("NextToken")
    if not text:
        return _Token(fingerprint, parameters.time_range(call.parameters, now), (), 0)
    fix = "Send it as it came, with the same parameters as for the page before."
    try:
        token = msgspec.json.decode(base64.urlsafe_b64decode(text), type=_Token)
        parameters.checked(token.span)
    except (ValueError, msgspec.DecodeError, WrongUsage):
        raise WrongUsage("NextToken", "it is damaged", fix) from None
    if token.fingerprint != fingerprint or token.time > token.span.end:
        raise WrongUsage("NextToken", "it belongs to another query", fix)
    return token


ACTIONS: dict[str, Callable[[Call, Settings, float], Answer]] = {
    "DescribeMetricMetaList": _meta_list,
    "DescribeMetricList": _list,
    "DescribeMetricData": _data,
    "DescribeMetricLast": _last,
}
