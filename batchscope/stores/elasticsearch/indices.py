"""Templates and mappings. No mapping is dynamic: the server never guesses a type or runs out of fields."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from batchscope.schemas.documents import Collection, FieldType
from batchscope.schemas.errors import BatchscopeError
from batchscope.stores.elasticsearch.client import Client, reason

log = logging.getLogger(__name__)

Json = dict[str, Any]

WRITTEN_AT = "written_at"
# Holds what the server must keep without looking at it.
UNINDEXED = "unindexed"
# Holds a collection's spread amounts as rates: see sums.py.
RATES = "per_second"
# How many keys of one open object become fields.
MAX_OPEN_KEYS = 1000
FIELD_LIMIT = 10_000

FIELD_MAPPINGS: Mapping[FieldType, Json] = {
    # A longer term could pass Lucene's 32,766 bytes, and the document would be refused.
    "keyword": {"type": "keyword", "ignore_above": 8191},
    "text": {"type": "text"},
    "long": {"type": "long"},
    "double": {"type": "double"},
    "boolean": {"type": "boolean"},
    "date": {"type": "date", "format": "epoch_second||strict_date_optional_time"},
    "stored": {"type": "object", "enabled": False},
}

# A dot would make the server read the key as a path.
_PLAIN_KEY = re.compile(r"\w[\w -]{0,199}")


def properties(collection: Collection) -> Json:
    declared = {name: FIELD_MAPPINGS[kind] for name, kind in collection.fields.items()}
    open_objects = {
        name: FIELD_MAPPINGS[kind] if kind == "stored" else {"type": "object", "dynamic": False}
        for name, kind in collection.open_objects.items()
    }
    if collection.spread:
        rate = {"type": "double", "index": False}
        declared[RATES] = {"properties": dict.fromkeys(collection.spread.amounts, rate)}
    return {**declared, **open_objects, UNINDEXED: FIELD_MAPPINGS["stored"]}


def fits(key: object, value: object, kind: FieldType) -> bool:
    """Whether an open object can have this entry without the server refusing the document."""
    if not (isinstance(key, str) and _PLAIN_KEY.fullmatch(key)):
        return False
    if isinstance(value, bool):
        return kind in ("boolean", "keyword", "text")
    if kind in ("keyword", "text"):
        return isinstance(value, str | int | float)
    if not isinstance(value, int | float):
        return False
    if kind == "date":
        # Python writes a fraction near zero with an exponent, which is no date to the server.
        return value == 0 or 1 <= value < 2**33
    return kind != "boolean" and abs(value) < (2**63 if kind == "long" else 1e308)


class Indices:
    """Makes each index ready before this process writes to it."""

    def __init__(self, client: Client, shards: int, *, templates: bool) -> None:
        self._client = client
        self._shards = shards
        self._installs_templates = templates
        # Each index's uuid, which changes when it is deleted and made again.
        self._ready: dict[str, str | None] = {}
        # By index and open object, the keys that are fields.
        self._open_keys: dict[tuple[str, str], set[str]] = {}

    def install_template(self, name: str, fields: Json, order: Sequence[str] = (), *, dated: bool = False) -> None:
        if not self._installs_templates:
            return
        settings = {
            "number_of_shards": self._shards,
            # A single node stays green, and a cluster keeps a copy.
            "auto_expand_replicas": "0-1",
            # Half the bytes of the stored documents. An index that is read in order is exported whole, and stays quick.
            "codec": "default" if order else "best_compression",
            **_needed_settings(order),
        }
        template = {
            "index_patterns": [f"{name}-*" if dated else name],
            # Above Elasticsearch's own templates, which claim prefixes such as "metrics" and "logs".
            "priority": 500,
            "template": {"settings": settings, "mappings": _mapping(fields)},
        }
        self._client.request("PUT", f"/_index_template/{name}", template)

    def prepare(self, index: str, fields: Json, order: Sequence[str] = (), *, stem: str | None = None) -> None:
        """Create the index, or give it the fields that this release has added. `stem` is that of a dated index.

        The server is asked each time: it may have been wiped, and a write would then create an index that guesses.
        """
        uuid = self._uuid(index)
        if uuid and uuid == self._ready.get(index):
            return
        self._open_keys = {place: keys for place, keys in self._open_keys.items() if place[0] != index}
        self.install_template(stem or index, fields, order, dated=stem is not None)
        if uuid or not self._create(index, fields, order):
            reply = self._client.request("PUT", f"/{index}/_mapping", _mapping(fields), allow=(400,))
            if reply.status == 400:
                cause = f"the index {index} was made without batchscope's mapping ({reason(reply.body)})"
                fix = "Delete that index, and run `batchscope refill elasticsearch`."
                raise BatchscopeError(self._client.url, cause, fix)
        self._ready[index] = uuid or self._uuid(index)

    def _uuid(self, index: str) -> str | None:
        reply = self._client.request("GET", f"/{index}/_settings/index.uuid", allow=(404,))
        found = reply.body.values() if reply.status != 404 else ()
        return next((str(each["settings"]["index"]["uuid"]) for each in found), None)

    def _create(self, index: str, fields: Json, order: Sequence[str]) -> bool:
        """False if another writer was first. What batchscope depends on is given here, for a site without templates."""
        body = {"settings": _needed_settings(order), "mappings": _mapping(fields)}
        reply = self._client.request("PUT", f"/{index}", body, allow=(400,))
        if reply.status == 400 and "already exists" not in reason(reply.body):
            raise self._client.failure(reply)
        return reply.status != 400

    def add_open_keys(self, index: str, name: str, kind: FieldType, keys: Iterable[str]) -> None:
        """Make fields of these keys of an open object, first come first served, while it has room."""
        known = self._open_keys.get((index, name), set())
        new = [key for key in keys if key not in known]
        if not new or len(known) >= MAX_OPEN_KEYS:
            return
        # Another writer may have added some.
        [found] = self._client.request("GET", f"/{index}/_mapping").body.values()
        known = set(found["mappings"].get("properties", {}).get(name, {}).get("properties", ()))
        added = [key for key in new if key not in known][: max(0, MAX_OPEN_KEYS - len(known))]
        if added:
            fields = {name: {"dynamic": False, "properties": dict.fromkeys(added, FIELD_MAPPINGS[kind])}}
            self._client.request("PUT", f"/{index}/_mapping", {"properties": fields})
        self._open_keys[index, name] = known = known.union(added)
        if len(known) >= MAX_OPEN_KEYS:
            log.warning("%s: %s has %d keys. Further keys are stored but not searchable.", index, name, len(known))


def _needed_settings(order: Sequence[str]) -> Json:
    # Without gc_deletes, a deleted id refuses lower versions for a minute, and what is loaded again is lost.
    settings: Json = {"mapping.total_fields.limit": FIELD_LIMIT, "gc_deletes": "-1"}
    if order:
        settings["sort.field"] = [key.removeprefix("-") for key in order]
        settings["sort.order"] = ["desc" if key[0] == "-" else "asc" for key in order]
    return settings


def _mapping(fields: Json) -> Json:
    return {"dynamic": False, "properties": {**fields, WRITTEN_AT: FIELD_MAPPINGS["date"]}}
