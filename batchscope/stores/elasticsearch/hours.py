"""Makes the tier of hours from the stored minutes, in the order in which those were written.

An hour's document has a minute's fields, without `avg`. Its `total` is the sum of its minutes', `marks` has a bit for
each of those, and `minutes` is their number.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from batchscope.schemas.catalogue.gpu import GPU
from batchscope.schemas.documents import Between, level_name
from batchscope.schemas.errors import BatchscopeError
from batchscope.schemas.statistics import HOUR
from batchscope.stores.elasticsearch import bulk, minutes, search
from batchscope.stores.elasticsearch.client import Client
from batchscope.stores.elasticsearch.indices import FIELD_MAPPINGS, WRITTEN_AT, Indices, Json
from batchscope.stores.elasticsearch.job_spans import TIME, Tier
from batchscope.stores.hours import NUMBERS, PARTIAL, SUMMARY, Summary, edges, marks, summaries

FIRST, LAST, ROWS = "first_minute", "last_minute", "rows"
# A job's roll-up has no hours: they would be half of all, and its members' add up to the same.
OF_A_JOB = ("cluster", "job")
# A workload's rows are few, and are never dropped.
TIERED: Json = {"bool": {"must_not": [{"term": {"family": GPU.name}}, {"term": {"level": level_name(OF_A_JOB)}}]}}
_SERIES_AT_ONCE = 200

# An hour, and the values of its series' fields.
_Place = tuple[Any, ...]


def properties() -> Json:
    own = {FIRST: FIELD_MAPPINGS["date"], LAST: FIELD_MAPPINGS["date"], ROWS: {"type": "long", "index": False}}
    return minutes.properties(NUMBERS[1:], ("count", "marks", "minutes")) | own


def unmerged(merged_until: int) -> Json:
    """The minutes that the hours lack, once all has been merged that was written before this time."""
    return search.any_of([_since(WRITTEN_AT, merged_until), _since(TIME, merged_until // HOUR * HOUR)])


def _since(name: str, moment: int) -> Json:
    return search.between(name, Between(moment), is_date=True)


class Hours:
    def __init__(self, client: Client, indices: Indices, prefix: str, minutes_pattern: str) -> None:
        self._client, self._indices, self._minutes = client, indices, minutes_pattern
        self.stem, self.fields = f"{prefix}-hours-v1", properties()
        self.tier = Tier(client, f"{self.stem}-*", FIRST, LAST)

    def next_stop(self, reached: int, latest: int) -> int | None:
        """How far to merge next: an hour's writes at most, so that a restart loses little. None if nothing waits."""
        waiting = search.all_of([TIERED, unmerged(reached)])
        reply = search.aggregate(self._client, self._minutes, waiting, {"first": {"min": {"field": WRITTEN_AT}}})
        if (first := reply.get("first", {}).get("value")) is None or max(first // 1000, reached) >= latest:
            return None
        return min(latest, int(max(first // 1000, reached)) + HOUR)

    def merge(self, reached: int, stop: int, minutes_since: Callable[[], int]) -> Iterator[None]:
        """Make anew each hour that has gained a minute between the two times. It pauses often."""
        new = {"bool": {"filter": [TIERED, unmerged(reached)], "must_not": unmerged(stop)}}
        for kind in list(search.buckets(self._client, self._minutes, new, search.values_of(["family", "level"]), {})):
            family, level = kind["key"]["family"], kind["key"]["level"]
            names = [*level.split("+"), "part", "metric"]
            keys = {TIME: {"date_histogram": {"field": TIME, "fixed_interval": "1h"}}}
            keys |= {name: {"terms": {"field": name, "missing_bucket": True}} for name in names}  # type: ignore[dict-item]
            own = [{"term": {"family": family}}, {"term": {"level": level}}]
            buckets = search.buckets(self._client, self._minutes, search.all_of([new, *own]), keys, {})
            places = ((b["key"][TIME] // 1000, *map(b["key"].get, names)) for b in buckets)
            while some := list(islice(places, _SERIES_AT_ONCE)):
                self._merge(own, names, some, minutes_since)
                yield
        self._client.request("POST", f"/{self.tier.pattern}/_refresh")

    def cover(self, index: str, old: Json) -> bool:
        """Whether the hours account for at least as many minutes as these. They do, unless someone deleted some."""
        figures = {
            "min": {"min": {"field": TIME}},
            "max": {"max": {"field": TIME}},
            ROWS: {"value_count": {"field": TIME}},
        }
        found = search.aggregate(self._client, index, search.all_of([old, TIERED]), figures)
        if not found or not found[ROWS]["value"]:
            return True
        span = Between(found["min"]["value"] // 1000 // HOUR * HOUR, found["max"]["value"] // 1000 + 1)
        during = search.between(TIME, span, is_date=True)
        merged = search.aggregate(self._client, self.tier.pattern, during, {ROWS: {"sum": {"field": ROWS}}})
        return bool(merged) and merged[ROWS]["value"] >= found[ROWS]["value"]

    def _merge(self, own: list[Json], names: list[str], places: list[_Place], minutes_since: Callable[[], int]) -> None:
        # Of two consumers that do this at once, the one that read later wins.
        version = int(time.time() * 1000)
        rows = self._read(self._minutes, own, names, places)
        # Asked after the minutes are read, since it is set before any are dropped.
        since = minutes_since()
        earlier = self._read(self.tier.pattern, own, names, [place for place in places if place[0] < since])
        actions, indices = [], set()
        for place, sources in rows.items():
            body = _hour(place[0], sources, earlier[place][0] if place in earlier else None)
            values = dict(zip(names, place[1:], strict=True))
            part, metric = values.pop("part"), values.pop("metric")
            indices.add(index := f"{self.stem}-{time.strftime('%Y.%m', time.gmtime(place[0]))}")
            id_ = minutes.id_of(place[0], metric or body["family"], part or "", values)
            actions.append(bulk.write(index, id_, version, msgspec.json.encode(body)))
        for index in indices:
            self._indices.prepare(index, self.fields, stem=self.stem)
        if refused := bulk.send(self._client, actions):
            raise BatchscopeError(self._client.url, f"it refused an hour ({refused[0]})", "Read the server's log.")

    def _read(self, pattern: str, own: list[Json], names: list[str], places: list[_Place]) -> dict[_Place, list[Json]]:
        if not places:
            return {}
        hours, *columns = (set(column) for column in zip(*places, strict=True))
        times = [search.between(TIME, Between(hour, hour + HOUR), is_date=True) for hour in hours]
        values = [search.any_term(n, list(c)) for n, c in zip(names, columns, strict=True) if None not in c]
        wanted, found = set(places), defaultdict(list)
        for hit in search.hits(self._client, pattern, {"query": search.all_of([*own, search.any_of(times), *values])}):
            source = hit["_source"]
            if (place := (source[TIME] // HOUR * HOUR, *map(source.get, names))) in wanted:
                found[place].append(source)
        return found


def _hour(hour: int, rows: Sequence[Json], earlier: Json | None) -> Json:
    """The document of these minutes. `earlier` is its last one, if some of its minutes may have been dropped."""
    by_row = [_by_metric(row) for row in rows]
    names = sorted(set().union(*by_row))
    numbers = np.array([[_as_list(own.get(name)) for name in names] for own in by_row], float)
    marked = marks(np.array([row[TIME] for row in rows]), np.array([row["partial"] for row in rows], np.int64))
    before = {name: _summary(value, earlier) for name, value in _by_metric(earlier).items()} if earlier else {}
    merged = summaries(names, marked, numbers.reshape(len(rows), len(names), len(NUMBERS)), before)

    values, all_marks = {}, 0
    for name, summary in merged.items():
        own, (count, *rest) = int(summary["marks"]), summary["numbers"].tolist()
        all_marks |= own
        values[name] = {number: value for number, value in zip(NUMBERS[1:], rest, strict=True) if value == value}
        values[name] |= {"count": int(count), "marks": own & ~PARTIAL, "minutes": (own & ~PARTIAL).bit_count()}
    body = {
        **rows[0],
        TIME: hour,
        "partial": bool(all_marks & PARTIAL),
        ROWS: max(len(rows), (earlier or {}).get(ROWS, 0)),
    }
    body[WRITTEN_AT] = max(each[WRITTEN_AT] for each in (*rows, earlier) if each)
    body[FIRST], body[LAST] = edges(hour, all_marks or 1)
    return body | ({"value": values[body["metric"]]} if "metric" in body else {"metrics": values})


def _by_metric(source: Json) -> Json:
    return {source["metric"]: source["value"]} if "metric" in source else dict(source["metrics"])


def _as_list(value: Json | None) -> tuple[Any, ...]:
    """None becomes NaN in an array."""
    return (0,) * len(NUMBERS) if value is None else tuple(map(value.get, NUMBERS))


def _summary(value: Json, source: Json) -> Summary:
    summary: Summary = np.array(
        [(np.array(_as_list(value), float), value["marks"] | source["partial"] * PARTIAL)], SUMMARY
    )[0]
    return summary
