"""Sums of spread amounts by period, without scripts, which many servers turn off.

What a period gets is the whole of each document that ends in it, plus what is under way at its end, less what was
under way at its start. A document that is under way at a time has gathered its rate times the time since it began,
and over many documents that is a sum of the rates and a mean of the starts that is weighted by them.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from batchscope.schemas.documents import Between, Collection, Spread, Sums, Where
from batchscope.stores.elasticsearch import search
from batchscope.stores.elasticsearch.client import Client
from batchscope.stores.elasticsearch.indices import RATES, Json

Keys = tuple[str | None, ...]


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

    def under_way(at: int) -> dict[Keys, dict[str, float]]:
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

    whole = {name: {"stats": {"field": name}} for name in (*amounts, *at_end)}
    before = under_way(edges[0]) if edges else {}
    for first, last in pairwise(edges):
        ended, after = dict(grouped({end: Between(first, last)}, whole)), under_way(last)
        for keys in ended | after:
            bucket, totals = ended.get(keys), dict(after.get(keys, {}))
            for name in whole:
                if bucket and bucket[name]["count"]:
                    totals[name] = totals.get(name, 0) + bucket[name]["sum"]
            earlier = before.get(keys, {})
            # Rounding can leave a trace below zero where a document ends just as the period starts.
            yield Sums(first, keys, {name: max(total - earlier.get(name, 0), 0.0) for name, total in totals.items()})
        before = after
