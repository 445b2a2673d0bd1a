"""The Store protocol on Elasticsearch or OpenSearch."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np

from batchscope.runtime.settings import Settings
from batchscope.schemas.catalogue import FAMILIES
from batchscope.schemas.collections.tiers import TIERS
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.documents import (
    Between,
    Collection,
    Document,
    Expiry,
    JobSpan,
    MergedMinute,
    MinuteSelection,
    Shape,
    Sums,
    Where,
    encode,
    level_name,
)
from batchscope.schemas.errors import BadInput, BatchscopeError
from batchscope.schemas.statistics import StatBatch
from batchscope.stores.elasticsearch import bulk, indices, minutes, retention, search, sums
from batchscope.stores.elasticsearch.client import Client, Reply, reason
from batchscope.stores.elasticsearch.hours import Hours
from batchscope.stores.elasticsearch.indices import RATES, UNINDEXED, WRITTEN_AT, Json
from batchscope.stores.elasticsearch.job_spans import Tier
from batchscope.stores.elasticsearch.tiers import Tiers
from batchscope.stores.turns import InTurns


class ElasticsearchStore:
    def __init__(self, settings: Settings) -> None:
        self._client = Client(settings)
        self.place = f"the {settings.prefix}-* indices at {self._client.url}"
        self._indices = indices.Indices(
            self._client, settings.elasticsearch_shards, templates=settings.elasticsearch_templates
        )
        self._prefix = settings.prefix
        self._statistics_stem = f"{settings.prefix}-statistics-v1"
        self._statistics = f"{self._statistics_stem}-*"
        self._statistics_fields = minutes.properties()
        # Indices and patterns with writes that a search may not see yet.
        self._unrefreshed: set[str] = set()
        self._settle_seconds = settings.settle_seconds
        self._hours = Hours(self._client, self._indices, settings.prefix, self._statistics)
        self._tiers = Tiers(self, Tier(self._client, self._statistics), self._hours, settings.settle_seconds)
        self._merging = InTurns(self._tiers.merge)

    def install(self, collections: Iterable[Collection]) -> None:
        """Install the templates of the statistics and of these collections. Creating an index does so too."""
        self._indices.install_template(self._statistics_stem, self._statistics_fields, dated=True)
        self._indices.install_template(self._hours.stem, self._hours.fields, dated=True)
        for collection in (*collections, TIERS):
            self._indices.install_template(self._index(collection), indices.properties(collection), collection.order)

    def check(self) -> None:
        """Raises unless the server answers and lets this user read."""
        self._client.request("POST", f"/{self._prefix}-condor-polls-v1/_search?ignore_unavailable=true&size=0")

    def put(self, collection: Collection, documents: Sequence[Document]) -> list[DeadLetter]:
        if not documents:
            return []
        index, fields, now = self._index(collection), indices.properties(collection), int(time.time())
        self._indices.prepare(index, fields, collection.order)
        sources = [_source(collection, document, now) for document in documents]
        for name, kind in collection.open_objects.items():
            if kind != "stored":
                keys = {key: None for source in sources for key in source.get(name) or ()}
                self._indices.add_open_keys(index, name, kind, keys)
        actions, refused = [], []
        for document, source in zip(documents, sources, strict=True):
            try:
                encoded = encode(collection, document._replace(body=source))
                actions.append(bulk.write(index, bulk.bounded_id(document.id), document.version, encoded))
            except BadInput as error:
                refused.append(refusal(error))
        return refused + self._send(index, actions)

    def get(self, collection: Collection, ids: Sequence[str]) -> list[Document]:
        documents = []
        for first in range(0, len(ids), search.PAGE_HITS):
            request = {"ids": [bulk.bounded_id(id_) for id_ in ids[first : first + search.PAGE_HITS]]}
            for hit in self._client.request("POST", f"/{self._index(collection)}/_mget", request).body["docs"]:
                if hit.get("found"):
                    documents.append(_document(hit))
                elif "error" in hit and not reason(hit).startswith("index_not_found_exception"):
                    raise self._client.failure(Reply(503, hit))
        return documents

    def find(
        self,
        collection: Collection,
        where: Where,
        *,
        fields: Sequence[str] | None = None,
        sort: Sequence[str] = (),
        limit: int | None = None,
    ) -> Iterator[Document]:
        request: Json = {"query": search.matching(collection, where)}
        if fields is not None:
            request["_source"] = [*fields, f"{UNINDEXED}.id", *(f"{UNINDEXED}.entries.{name}" for name in fields)]
        if sort:
            request["sort"] = [_order(collection, key) for key in sort]
        return map(_document, search.hits(self._client, self._searchable(self._index(collection)), request, limit))

    def first(
        self, collection: Collection, where: Where, sort: Sequence[str], limit: int, shape: type[Shape]
    ) -> Iterable[Shape]:
        request = {"query": search.matching(collection, where), "sort": [_order(collection, key) for key in sort]}
        return search.sources(self._client, self._searchable(self._index(collection)), request, limit, shape)

    def totals(self, collection: Collection, where: Where, fields: Sequence[str]) -> dict[str, float]:
        index, values = self._searchable(self._index(collection)), {name: {"stats": {"field": name}} for name in fields}
        found = search.aggregate(self._client, index, search.matching(collection, where), values)
        return {name: stats["sum"] for name, stats in found.items() if stats["count"]}

    def page(self, collection: Collection, after: str, fields: Sequence[str]) -> tuple[list[Document], str]:
        # By job, since the server does not sort by id. A page holds all the documents of its last job.
        rest: Where = {"job": Between(cast(Any, after + "\0"))}
        found = list(self.find(collection, rest, fields=[*fields, "job"], sort=["job"], limit=search.PAGE_HITS))
        if not found:
            return [], after
        last = found[-1].body["job"]
        earlier = [document for document in found if document.body["job"] != last]
        return [*earlier, *self.find(collection, {"job": last}, fields=[*fields, "job"])], last

    def sums(self, collection: Collection, where: Where, by: Sequence[str], edges: Sequence[int]) -> Iterator[Sums]:
        return sums.by_period(self._client, self._searchable(self._index(collection)), collection, where, by, edges)

    def delete(self, collection: Collection, ids: Sequence[str], version: int) -> None:
        index = self._index(collection)
        if ids:
            # A versioned delete creates a missing index, which must not happen without its template.
            self._indices.prepare(index, indices.properties(collection), collection.order)
            self._send(index, (bulk.delete(index, bulk.bounded_id(id_), version) for id_ in ids))

    def delete_where(self, collection: Collection, where: Where) -> None:
        self._delete_matches(self._index(collection), search.matching(collection, where))

    def put_statistics(self, batches: Sequence[StatBatch]) -> list[DeadLetter]:
        if not batches:
            return []
        stem, lead = self._statistics_stem, 0.0
        for day in np.unique(np.concatenate([batch.minute for batch in batches]) // minutes.DAY).tolist():
            self._indices.prepare(minutes.dated_index(stem, day), self._statistics_fields, stem=stem)
        while True:
            began, stamp = time.monotonic(), int(time.time() + lead)
            refused = self._send(
                self._statistics, (a for batch in batches for a in minutes.actions(stem, batch, stamp))
            )
            # Hours are merged by `written_at`, and would miss a row that arrives long after that time.
            if (took := time.monotonic() - began) < lead + self._settle_seconds / 2:
                return refused
            lead = min(2 * took, max(2 * lead, self._settle_seconds))

    def delete_statistics(self, family: str, where: Mapping[str, Sequence[str]]) -> None:
        for pattern in (self._statistics, self._hours.tier.pattern):
            self._delete_matches(pattern, search.all_of(minutes.matching(family, where)))

    def refresh(self) -> None:
        self._client.request("POST", f"/{self._prefix}-*/_refresh")

    def merge_hours(self) -> bool:
        self._searchable(self._statistics)
        return self._merging.go_on()

    def expire(self, expiry: Expiry) -> bool:
        done = self._tiers.expire(expiry)
        self._unrefreshed |= {self._statistics, self._hours.tier.pattern}
        for collection, kept in expiry.jobs if expiry.jobs_before else ():
            current = search.matching(collection, kept) if kept else None
            done &= retention.expire_jobs(self._client, self._index(collection), expiry.jobs_before or 0, current)
            self._unrefreshed.add(self._index(collection))
        return done

    def minutes_since(self) -> int:
        return self._tiers.progress().minutes_since

    def minutes(self, selection: MinuteSelection) -> Iterator[MergedMinute]:
        return self._rows().merged(selection)

    def minute_span(self, selection: MinuteSelection) -> tuple[int, int] | None:
        return self._rows().span(selection)

    def dimension_values(
        self,
        family: str,
        dimension: str,
        where: Mapping[str, Sequence[str]],
        starting: str = "",
        jobs: Sequence[JobSpan] | None = None,
    ) -> list[str]:
        return self._rows().dimension_values(family, dimension, where, starting, jobs)

    def clusters(self, family: str) -> list[str]:
        return self.dimension_values(family, "cluster", {"level": [level_name(FAMILIES[family].coarsest)]})

    def close(self) -> None:
        # So that a query typed right after `run` sees it all. The server would refresh within a second anyway.
        with suppress(BatchscopeError):
            for index in list(self._unrefreshed):
                self._searchable(index)
        self._client.close()

    def _rows(self) -> Tiers:
        for pattern in (self._statistics, self._hours.tier.pattern):
            self._searchable(pattern)
        return self._tiers

    def _index(self, collection: Collection) -> str:
        return f"{self._prefix}-{collection.name}-v1"

    def _send(self, index: str, actions: Iterable[bulk.Action]) -> list[DeadLetter]:
        self._unrefreshed.add(index)
        return bulk.send(self._client, actions)

    def _searchable(self, index: str) -> str:
        if index in self._unrefreshed:
            self._client.request("POST", f"/{index}/_refresh?ignore_unavailable=true")
            self._unrefreshed.discard(index)
        return index

    def _delete_matches(self, index: str, query: Json) -> None:
        # What another process wrote a moment ago must go too. Delete-by-query cannot delete version 0.
        self._unrefreshed.add(index)
        found = search.hits(self._client, self._searchable(index), {"query": query, "_source": False})
        self._send(index, (bulk.delete(hit["_index"], hit["_id"], hit["_version"]) for hit in found))


def _order(collection: Collection, key: str) -> Json:
    name = key.removeprefix("-")
    return {name: {"order": "asc" if name == key else "desc", "unmapped_type": collection.searchable_type(name)}}


def _source(collection: Collection, document: Document, now: int) -> Json:
    """The body as it is stored, with whatever would make the server refuse it set aside."""
    source = {**document.body, WRITTEN_AT: now}
    aside: Json = {}
    if bulk.bounded_id(document.id) != document.id:
        aside["id"] = document.id
    for name, kind in collection.open_objects.items():
        entries = source.get(name)
        if kind == "stored" or not entries:
            continue
        if unfit := {key: value for key, value in entries.items() if not indices.fits(key, value, kind)}:
            source[name] = {key: value for key, value in entries.items() if key not in unfit}
            aside.setdefault("entries", {})[name] = unfit
    if collection.spread and (rates := sums.rates(collection.spread, source)):
        source[RATES] = rates
    if aside:
        source[UNINDEXED] = aside
    return source


def _document(hit: Json) -> Document:
    body = hit["_source"]
    body.pop(WRITTEN_AT, None)
    body.pop(RATES, None)
    aside = body.pop(UNINDEXED, {})
    for name, entries in aside.get("entries", {}).items():
        body[name] = body.get(name, {}) | entries
    return Document(aside.get("id", hit["_id"]), hit["_version"], body)
