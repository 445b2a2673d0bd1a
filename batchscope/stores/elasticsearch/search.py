"""Searches of any length, in the query language that Elasticsearch and OpenSearch share."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, Generic

from msgspec import Struct

from batchscope.runtime import health
from batchscope.schemas.documents import Between, Collection, Either, Shape, Where
from batchscope.schemas.errors import BatchscopeError
from batchscope.stores.elasticsearch.client import Client
from batchscope.stores.elasticsearch.indices import Json

PAGE_HITS = 500
PAGE_BUCKETS = 20_000
PAGE_VALUES = 10_000
# The server refuses more in one `terms` query.
MAX_TERMS = 65_536
# An index that does not exist is empty, but a shard that fails must not pass for one with no data.
_OPTIONS = "ignore_unavailable=true&allow_partial_search_results=false"
_KEEP_ALIVE = "5m"


class _Hit(Struct, Generic[Shape], rename={"source": "_source"}, gc=False):
    source: Shape


class _Hits(Struct, Generic[Shape]):
    hits: list[_Hit[Shape]]


class _Found(Struct, Generic[Shape]):
    hits: _Hits[Shape]


def matching(collection: Collection, where: Where) -> Json:
    filters: list[Json] = []
    for name, wanted in where.items():
        if isinstance(wanted, Either):
            filters.append(any_of([matching(collection, each) for each in wanted]))
            continue
        kind = collection.searchable_type(name)
        if wanted is None:
            filters.append({"bool": {"must_not": {"exists": {"field": name}}}})
            continue
        if isinstance(wanted, Between):
            filters.append(between(name, wanted, is_date=kind == "date"))
            continue
        values = wanted if isinstance(wanted, list) else [wanted]
        if kind == "text" and values:
            phrases = [{"match": {name: {"query": value, "operator": "and"}}} for value in values]
            filters.append({"bool": {"should": phrases}})
        else:
            # As text, since Elasticsearch reads a number as milliseconds whatever the date's format.
            filters.append(any_term(name, list(map(str, values)) if kind == "date" else values))
    return all_of(filters)


def any_term(name: str, values: Sequence[object]) -> Json:
    if len(values) == 1:
        return {"term": {name: values[0]}}
    lists = [values[first : first + MAX_TERMS] for first in range(0, max(len(values), 1), MAX_TERMS)]
    return any_of([{"terms": {name: list(each)}} for each in lists])


def any_of(alternatives: Sequence[Json]) -> Json:
    if len(alternatives) == 1:
        return alternatives[0]
    return {"bool": {"should": alternatives, "minimum_should_match": 1}} if alternatives else {"match_none": {}}


def all_of(filters: Sequence[Json]) -> Json:
    return {"bool": {"filter": filters}}


def between(name: str, span: Between, *, is_date: bool) -> Json:
    bounds = {key: bound for key, bound in zip(("gte", "lt"), span, strict=True) if bound is not None}
    if not bounds:
        return {"exists": {"field": name}}
    if is_date:
        milliseconds = {key: str(math.ceil(bound * 1000)) for key, bound in bounds.items()}
        return {"range": {name: {**milliseconds, "format": "epoch_millis"}}}
    return {"range": {name: bounds}}


def hits(client: Client, index: str, request: Json, limit: int | None = None) -> Iterator[Json]:
    request = {"version": True, **request}
    order = request.get("sort", [])
    if limit is not None and limit <= PAGE_VALUES:
        # With no count and no tie-breaker, a search in the index's own order stops once it has enough.
        page = {"sort": order or ["_doc"], "size": limit, "track_total_hits": False}
        yield from client.request("POST", f"/{index}/_search?{_OPTIONS}", request | page).body["hits"]["hits"]
    else:
        # Without the tie-breaker, OpenSearch's scroll drops the documents that lack a numeric sort field.
        yield from islice(_scroll(client, index, request | {"sort": [*order, "_doc"]}), limit)


def sources(client: Client, index: str, request: Json, limit: int, shape: type[Shape]) -> list[Shape]:
    page = {"size": limit, "track_total_hits": False}
    reply = client.request("POST", f"/{index}/_search?{_OPTIONS}", request | page, shape=_Found[shape])  # type: ignore[valid-type]
    return [hit.source for hit in reply.body.hits.hits]


def first_values(client: Client, index: str, query: Json, types: Mapping[str, str]) -> list[list[Any]]:
    """These fields of the first PAGE_VALUES documents in the fields' order. A missing number reads as 0.

    They are asked for as sort keys, which the server gives faster than fields, and several times faster than buckets.
    """
    missing = {"long": {"missing": 0}, "double": {"missing": 0}}
    sort = [{name: {"unmapped_type": kind, **missing.get(kind, {})}} for name, kind in types.items()]
    request = {"size": PAGE_VALUES, "query": query, "sort": sort, "stored_fields": "_none_", "track_total_hits": False}
    reply = client.request("POST", f"/{index}/_search?{_OPTIONS}&filter_path=took,hits.hits.sort", request)
    return [hit["sort"] for hit in reply.body.get("hits", {}).get("hits", [])]


def values_of(fields: Sequence[str]) -> dict[str, Json]:
    """As keys for `buckets`."""
    return {name: {"terms": {"field": name}} for name in fields}


def buckets(
    client: Client, index: str, query: Json, keys: Mapping[str, Json], values: Mapping[str, Json]
) -> Iterator[Json]:
    """For each combination of the `keys`, in their order, the aggregations `values`."""
    composite: Json = {"size": PAGE_BUCKETS, "sources": [{name: source} for name, source in keys.items()]}
    request = {"size": 0, "query": query, "aggs": {"rows": {"composite": composite, "aggs": values}}}
    while True:
        reply = client.request("POST", f"/{index}/_search?{_OPTIONS}", request)
        page = reply.body.get("aggregations", {}).get("rows", {"buckets": []})
        yield from page["buckets"]
        if len(page["buckets"]) < PAGE_BUCKETS:
            return
        composite["after"] = page["after_key"]


def aggregate(client: Client, index: str, query: Json, values: Mapping[str, Json]) -> Json:
    """Empty if there is no such index."""
    reply = client.request("POST", f"/{index}/_search?{_OPTIONS}", {"size": 0, "query": query, "aggs": values})
    found: Json = reply.body.get("aggregations", {})
    return found


def _scroll(client: Client, index: str, request: Json) -> Iterator[Json]:
    # The two servers' point-in-time searches differ. Their scrolls do not.
    path = f"/{index}/_search?{_OPTIONS}&scroll={_KEEP_ALIVE}"
    page = client.request("POST", path, {**request, "size": PAGE_HITS}).body
    try:
        while True:
            if failures := page["_shards"].get("failures"):
                cause = f"a search of {index} broke off ({failures[0].get('reason')})"
                raise BatchscopeError(client.url, cause, "Check the server's health, and try again.")
            health.progress()
            yield from page["hits"]["hits"]
            if len(page["hits"]["hits"]) < PAGE_HITS:
                return
            next_page = {"scroll": _KEEP_ALIVE, "scroll_id": page["_scroll_id"]}
            page = client.request("POST", "/_search/scroll", next_page).body
    finally:
        if "_scroll_id" in page:
            with suppress(BatchscopeError):  # it expires by itself
                client.request("DELETE", "/_search/scroll", {"scroll_id": page["_scroll_id"]})
