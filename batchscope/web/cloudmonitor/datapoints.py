"""Turns a question into queries of the store, and their results into datapoints."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from batchscope.query import statistics
from batchscope.schemas.documents import Store
from batchscope.web.cloudmonitor.metrics import DIMENSION_NAMES, ID_PREFIXES
from batchscope.web.cloudmonitor.parameters import DAY, Question, Range

LOOK_BACK_SECONDS = 2 * 3600
_FIRST_WINDOW_SECONDS = 300

# Pairs of a dimension and its value, both as the protocol writes them.
Keys = tuple[tuple[str, str], ...]


class Datapoint(NamedTuple):
    # The period's start, in Unix seconds.
    time: int
    keys: Keys
    minimum: float
    average: float
    maximum: float


class _Selection(NamedTuple):
    where: dict[str, list[str]]
    by: list[str]
    # The dimensions whose ids came with a prefix, and so go back with it.
    prefixed: tuple[str, ...]


def in_order(store: Store, question: Question, span: Range) -> Iterator[Datapoint]:
    """By time and keys. It reads growing windows, so that a page costs far less than its whole range."""
    selections = _selections(store, question)
    period = question.period
    start, stop = (int(edge // period + 1) * period for edge in span)
    window = _FIRST_WINDOW_SECONDS
    while start < stop:
        end = min(stop, start + max(1, window // period) * period)
        merged = heapq.merge(*(_read(store, question, selection, start, end) for selection in selections))
        # Objects of `Dimensions` may overlap.
        yield from (next(same) for _, same in groupby(merged, key=lambda point: (point.time, point.keys)))
        start, window = end, min(window * 4, DAY)


def latest(store: Store, question: Question, span: Range) -> list[Datapoint]:
    """Each series' last datapoint, by keys."""
    start = max(span.start, span.end - max(LOOK_BACK_SECONDS, 2 * question.period))
    last = {point.keys: point for point in in_order(store, question, Range(start, span.end))}
    return [last[keys] for keys in sorted(last)]


def _read(store: Store, question: Question, selection: _Selection, start: int, end: int) -> Iterator[Datapoint]:
    where, by, prefixed = selection
    prefixes = {name: ID_PREFIXES[name] if name in prefixed else "" for name in by}
    period = question.period
    for row in statistics.query(store, question.metric.name, where=where, by=by, period=period, start=start, end=end):
        keys = tuple((DIMENSION_NAMES[name], prefixes[name] + value) for name, value in row.keys.items())
        yield Datapoint(row.time, keys, row.min, row.avg, row.max)


def _selections(store: Store, question: Question) -> list[_Selection]:
    """Objects that differ only in their finest dimension, such as fifty nodes of a cluster, share one."""
    family = question.metric.family
    # A cluster's own name may start with the prefix.
    asked = [instance["cluster"] for instance in question.instances if "cluster" in instance]
    real_clusters = store.dimension_values(family.name, "cluster", {"cluster": asked}) if asked else []
    alike: defaultdict[tuple[tuple[str, ...], ...], list[dict[str, str]]] = defaultdict(list)
    for instance in question.instances:
        prefixed = tuple(
            name
            for name, prefix in ID_PREFIXES.items()
            if instance.get(name, "").startswith(prefix) and not (name == "cluster" and instance[name] in real_clusters)
        )
        ids = {
            name: instance[name].removeprefix(ID_PREFIXES[name] if name in prefixed else "")
            for name in family.dimensions
            if name in instance
        }
        alike[prefixed, tuple(ids), tuple(ids.values())[:-1]].append(ids)
    return [_selection(question, members, prefixed) for (prefixed, _, _), members in alike.items()]


def _selection(question: Question, members: Sequence[dict[str, str]], prefixed: tuple[str, ...]) -> _Selection:
    where = {name: sorted({ids[name] for ids in members}) for name in members[0]}
    dimensions = question.metric.family.dimensions
    # Always by cluster, as the same id in two clusters is two jobs.
    kept = dimensions if question.groupby is None else {"cluster", *where, *question.groupby}
    return _Selection(where, [name for name in dimensions if name in kept], prefixed)
