"""Drops old documents, with neither lifecycle policies nor delete-by-query, which not every server has."""

import logging
from collections.abc import Callable, Iterator, Sequence

from batchscope.schemas.documents import Between
from batchscope.stores.elasticsearch import bulk, search
from batchscope.stores.elasticsearch.client import Client
from batchscope.stores.elasticsearch.indices import WRITTEN_AT, Json
from batchscope.stores.elasticsearch.job_spans import Tier

log = logging.getLogger(__name__)

# In one turn, so that new data does not wait long.
MAX_DELETES = 10_000
# More old rows than this wait for the rest of their week, and then cost one request.
MANY_ROWS = 100_000
MAX_WAIT_SECONDS = 8 * 86400
# An index of hours holds a month.
MAX_WAIT_FOR_HOURS_SECONDS = 32 * 86400


def expire_jobs(client: Client, index: str, before: float, kept: Json | None) -> bool:
    """Says whether all that is old has gone."""
    _refresh(client, index)
    return _delete_some(client, index, _old(before, unless=kept or {"match_none": {}}))


def expire_rows(tier: Tier, before: float, spared: Sequence[Json], may_go: Callable[[str, Json], bool]) -> bool:
    """Says whether all that is due has gone. `may_go` is asked just before an index loses what a query selects."""
    client, old = tier.client, _old(before, unless=search.any_of(spared))
    _refresh(client, tier.pattern)
    done = True
    for index, rows, oldest in list(_by_index(client, tier.pattern, old)):
        is_all = not _has(client, index, {"bool": {"must_not": old}})
        never_all = bool(spared) and _has(client, index, spared[0])
        waited = before - oldest > (MAX_WAIT_SECONDS if tier.first == tier.last else MAX_WAIT_FOR_HOURS_SECONDS)
        if not ((is_all or rows <= MANY_ROWS or waited or never_all) and may_go(index, old)):
            continue
        if is_all and _drop_if_all(client, index, old):
            log.info("Dropped the index %s, which was past its retention.", index)
        else:
            done &= _delete_some(client, index, old)
    return done


def _old(before: float, unless: Json) -> Json:
    return {"bool": {"filter": search.between(WRITTEN_AT, Between(end=before), is_date=True), "must_not": unless}}


def _by_index(client: Client, pattern: str, query: Json) -> Iterator[tuple[str, int, float]]:
    """Each index with matches, their number and the time of the first write among them."""
    oldest = {"oldest": {"min": {"field": WRITTEN_AT}}}
    indices = {"indices": {"terms": {"field": "_index", "size": 10_000}, "aggs": oldest}}
    for bucket in search.aggregate(client, pattern, query, indices).get("indices", {}).get("buckets", ()):
        yield bucket["key"], bucket["doc_count"], bucket["oldest"]["value"] / 1000


def _drop_if_all(client: Client, index: str, old: Json) -> bool:
    rest = {"bool": {"must_not": old}}
    # Another consumer may be writing an archive of that very week. The block makes it wait, and write again.
    client.request("PUT", f"/{index}/_block/write", allow=(404,))
    dropped = False
    try:
        _refresh(client, index)
        if not _has(client, index, rest):
            client.request("DELETE", f"/{index}", allow=(404,))
            dropped = True
    finally:
        if not dropped:
            client.request("PUT", f"/{index}/_settings", {"index.blocks.write": None}, allow=(404,))
    return dropped


def _delete_some(client: Client, index: str, query: Json) -> bool:
    found = list(search.hits(client, index, {"query": query, "_source": False}, MAX_DELETES))
    bulk.send(client, (bulk.delete(hit["_index"], hit["_id"], hit["_version"]) for hit in found))
    return len(found) < MAX_DELETES


def _has(client: Client, index: str, query: Json) -> bool:
    return bool(list(search.hits(client, index, {"query": query, "_source": False}, 1)))


def _refresh(client: Client, index: str) -> None:
    client.request("POST", f"/{index}/_refresh?ignore_unavailable=true")
