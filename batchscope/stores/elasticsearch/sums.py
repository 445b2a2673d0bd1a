"""Sums of spread amounts by period, without scripts, which many servers turn off.

What a period gets is the whole of each document that ends in it, plus what is under way at its end, less what was
under way at its start. A document that is under way at a time has gathered its rate times the time since it began,
and over many documents that is a sum of the rates and a mean of the starts that is weighted by them.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise

from batchscope.schemas.documents import Between, Collection, Spread, Sums, Where
from batchscope.stores.elasticsearch import search
from batchscope.stores.elasticsearch.client import Client
from batchscope.stores.elasticsearch.indices import RATES, Json

Keys = tuple[str | None, ...]
Totals = dict[Keys, dict[str, float]]

# A server gives one search of one shard a single core.
SEARCHES_AT_ONCE, PERIODS_AHEAD = 4, 16


def rates(spread: Spread, body: Json) -> dict[str, float]:
    """Each amount for a second."""
    length = body.get(spread.end, 0) - body.get(spread.start, 0)
    return {name: body[name] / length for name in spread.amounts if body.get(name) is not None} if length > 0 else {}


def by_period(
    client: Client, index: str, collection: Collection, where: Where, by: Sequence[str], edges: Sequence[int]
) -> Iterator[Sums]:
    assert collection.spread is not None
    start, end, amounts, at_end, _ = collection.spread

    def grouped(times: Where, values: Json) -> Iterator[tuple[Keys, Json]]:
        query = search.all_of([search.matching(collection, where), search.matching(collection, times)])
        if not by:
            whole = search.aggregate(client, index, query, {"all": {"filter": {"match_all": {}}, "aggs": values}})
            yield from (((), bucket) for bucket in whole.values() if bucket["doc_count"])
            return
        keys = {name: {"terms": {"field": name, "missing_bucket": True}} for name in by}
        for bucket in search.buckets(client, index, query, keys, values):
            yield tuple(bucket["key"][name] for name in by), bucket

    def under_way(at: int) -> Totals:
        values: Json = {name: {"stats": {"field": f"{RATES}.{name}"}} for name in amounts}
        for name in amounts:
            weighted = {"value": {"field": start}, "weight": {"field": f"{RATES}.{name}"}}
            values[f"start_of_{name}"] = {"weighted_avg": weighted}
        return {
            keys: {
                name: bucket[name]["sum"] * (at - (bucket[f"start_of_{name}"]["value"] or at))
                for name in amounts
                if bucket[name]["count"]
            }
            for keys, bucket in grouped({start: Between(end=at), end: Between(at)}, values)
        }

    def period(span: tuple[int, int]) -> tuple[Totals, Totals]:
        whole = {name: {"stats": {"field": name}} for name in (*amounts, *at_end)}
        ended = {
            keys: {name: bucket[name]["sum"] for name in whole if bucket[name]["count"]}
            for keys, bucket in grouped({end: Between(*span)}, whole)
        }
        return ended, under_way(span[1])

    before, spans = under_way(edges[0]) if edges else {}, pairwise(edges)
    with ThreadPoolExecutor(SEARCHES_AT_ONCE) as pool:
        while some := list(islice(spans, PERIODS_AHEAD)):
            for (first, _), (ended, after) in zip(some, pool.map(period, some), strict=True):
                for keys in ended | after:
                    totals, earlier = dict(after.get(keys, {})), before.get(keys, {})
                    for name, amount in ended.get(keys, {}).items():
                        totals[name] = totals.get(name, 0) + amount
                    # Rounding can leave a trace below zero where a document ends just as the period starts.
                    yield Sums(
                        first, keys, {name: max(all_ - earlier.get(name, 0), 0.0) for name, all_ in totals.items()}
                    )
                before = after
