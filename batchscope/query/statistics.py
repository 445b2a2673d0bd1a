"""Statistics of one metric, by any dimensions and period, from either store."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from batchscope.query import access, counters, partitions, times
from batchscope.query.jobs import filters as job_filters
from batchscope.query.viewer import ADMIN, Viewer
from batchscope.schemas import catalogue
from batchscope.schemas.catalogue import Family, Metric
from batchscope.schemas.catalogue.gpu import GPU
from batchscope.schemas.documents import Between, MergedMinute, MinuteSelection, Store
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.statistics import HOUR, MINUTE

# By dimension, a value or several.
Wanted = Mapping[str, str | Sequence[str]]


class Result(NamedTuple):
    # The period's start, in Unix seconds.
    time: int
    # The values of the `by` dimensions.
    keys: dict[str, str]
    min: float
    avg: float
    max: float
    sum: float
    count: int  # type: ignore[assignment]  # the field's public name hides tuple.count
    # For a gauge, the mean over the minutes that exist of the sum of the members' averages.
    total: float | None
    # Some daemon did not answer a poll of this period.
    partial: bool


TierName = Literal["minutes", "hours"]


class Tier(NamedTuple):
    name: TierName
    period: int
    # For the user, if the question reaches back to where minutes have been dropped.
    note: str | None


class ListedMetric(NamedTuple):
    metric: str
    kind: str
    unit: str
    dimensions: list[str]
    description: str


def query(
    store: Store,
    metric: str,
    *,
    where: Wanted | None = None,
    by: Sequence[str] = (),
    period: int = MINUTE,
    start: float | None = None,
    end: float | None = None,
    after: tuple[int, tuple[str, ...]] | None = None,
    viewer: Viewer = ADMIN,
) -> Iterator[Result]:
    """Results in order of time and keys, for the minutes that overlap [start, end). Periods count from 1970.

    `after` is the time and keys of the last result that the caller already has.
    """
    keys = tuple(dict.fromkeys(by))
    found = merged(store, metric, where, keys, period, Between(start, end), viewer, after[0] if after else 0)
    return (_result(row, keys) for row in found if after is None or (row.minute, row.keys) > after)


def merged(
    store: Store,
    metric: str,
    where: Wanted | None,
    by: tuple[str, ...],
    period: int,
    time: Between,
    viewer: Viewer,
    skip_until: int = 0,
    *,
    counts_minutes: bool = True,
) -> Iterator[MergedMinute]:
    """As `query`, in the store's own rows."""
    start, end = time
    if period <= 0 or period % MINUTE:
        raise WrongUsage("period", f"{period} seconds is not a whole number of minutes", "Use 60, 300, 3600 or so.")
    if start is not None and end is not None and start >= end:
        raise WrongUsage("start", "it is not before the end", "Swap the two, or leave one out.")
    span = Between(None if start is None else start // MINUTE * MINUTE, end)
    if period % HOUR == 0 and (since := store.minutes_since()):
        # An hour that has lost its minutes cannot be divided.
        span = span._replace(start=start // HOUR * HOUR) if start is not None and start < since else span
        span = span._replace(end=-(-end // HOUR) * HOUR) if end is not None and end < since else span
    selection = _select(store, metric, where, by, span, viewer)
    if selection is None:
        return iter(())
    if skip_until:
        span = span._replace(start=max(span.start or 0, skip_until))
    return partitions.minutes(store, selection._replace(time=span, period=period, counts_minutes=counts_minutes))


def tier(metric: str, period: int | None, start: float | None, minutes_since: int) -> Tier:
    """Which tier answers. Without a period, hours are chosen for a start that minutes no longer reach."""
    is_reached = not minutes_since or (start or 0) >= minutes_since or describe(metric)[0] is GPU
    if period is None:
        period = MINUTE if is_reached or start is None else HOUR
    name: TierName = "minutes" if period % HOUR else "hours"
    if is_reached:
        return Tier(name, period, None)
    effect = "A period of 1h or more reaches them." if period % HOUR else "These rows are made of whole hours."
    return Tier(name, period, f"Before {times.iso(minutes_since)} only hours are kept. {effect}")


def data_span(
    store: Store,
    metric: str,
    where: Wanted | None = None,
    *,
    by: Sequence[str] = (),
    period: int = MINUTE,
    viewer: Viewer = ADMIN,
) -> tuple[int, int] | None:
    """The first and the last minute that have data which a query with this period reaches."""
    selection = _select(store, metric, where, tuple(by), Between(), viewer)
    return selection and store.minute_span(partitions.widened(store, selection)._replace(period=period))


def dimension_values(
    store: Store, metric: str, dimension: str, where: Wanted | None = None, starting: str = "", viewer: Viewer = ADMIN
) -> list[str]:
    """The values that a dimension has in the rows of the metric's family, in order."""
    selection = _select(store, metric, where, (dimension,), Between(), viewer)
    if selection is None:
        return []
    return store.dimension_values(describe(metric)[0].name, selection.by[0], selection.where, starting, selection.jobs)


def _select(
    store: Store, metric: str, where: Wanted | None, by: tuple[str, ...], span: Between, viewer: Viewer
) -> MinuteSelection | None:
    """The stored rows that answer a question, or None if it is plain that there are none."""
    family, _ = describe(metric)
    asked = {name: [values] if isinstance(values, str) else list(values) for name, values in (where or {}).items()}
    if family.name == "counters" and {*asked, *by} - set(family.dimensions):
        if not access.sees_whole(viewer, family, asked, by):
            raise access.refusal(viewer, family)
        return counters.resolve(store, family, metric, asked, by, span)
    facts = job_filters.facts_of(family)
    level = _coarsest_level(family, [*("job" if name in facts else name for name in asked), *by])
    selected = access.statistics(store, viewer, family, asked, by, span)
    return None if selected is None else MinuteSelection(metric, level, selected.where, by, span, jobs=selected.jobs)


def parse_where(place: str, pairs: Iterable[str], example: str) -> dict[str, list[str]]:
    """The values of each key, from `K=V` texts."""
    where: dict[str, list[str]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key.strip() and equals):
            raise WrongUsage(place, f"{pair!r} is not K=V", f"Write it as in {example}.")
        where.setdefault(key.strip(), []).append(value)
    return where


def parse_by(texts: Iterable[str]) -> list[str]:
    """Each key once, from `K,K` texts."""
    return list(dict.fromkeys(key for text in texts for key in text.replace(",", " ").split()))


def list_metrics() -> Iterator[ListedMetric]:
    """The catalogue as rows. `FAMILY.*` stands for the metrics of a family that takes any name."""
    for family in catalogue.FAMILIES.values():
        listed = list(family.metrics.values())
        if family.open_description:
            listed.append(Metric(f"{family.name}.*", "gauge", "", family.open_description))
        yield from (ListedMetric(m.name, m.kind, m.unit, list(family.dimensions), m.description) for m in listed)


def describe(metric: str) -> tuple[Family, Metric]:
    """The catalogue's entry, or WrongUsage with the likeliest name."""
    if found := catalogue.find(metric):
        return found
    names = [name for family in catalogue.FAMILIES.values() for name in family.metrics]
    close = [name for name in names if metric.lower() in name] or difflib.get_close_matches(metric.lower(), names, 1)
    guess = f"Did you mean {' or '.join(close[:3])}? " if close else ""
    raise WrongUsage(metric, "there is no such metric", f"{guess}`batchscope metrics` lists them.")


def _coarsest_level(family: Family, keys: Sequence[str]) -> tuple[str, ...]:
    for key in keys:
        if key in job_filters.facts_of(family):
            raise WrongUsage(key, f"{family.name} metrics cannot be grouped by it", f"Use the filter {key}=NAME.")
        if key not in family.dimensions:
            meant = "instance" if key.lower() in ("host", "hostname", "node", "machine") else key.lower()
            close = difflib.get_close_matches(meant, family.dimensions, 1)
            guess = f"Did you mean {close[0]}? " if close else ""
            fix = f"{guess}They have {', '.join(family.dimensions)}."
            raise WrongUsage(key, f"{family.name} metrics have no such dimension", fix)
    return next(level for level in (*family.rollups, family.dimensions) if set(keys) <= set(level))


def _result(row: MergedMinute, by: tuple[str, ...]) -> Result:
    count, lowest, highest, summed, total = row.statistic
    keys = dict(zip(by, row.keys, strict=True))
    return Result(row.minute, keys, lowest, summed / count, highest, summed, count, total, row.partial)
