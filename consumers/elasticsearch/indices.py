"""Templates and mappings. No mapping is dynamic: the server never guesses a type or runs out of fields."""

import logging
import re
from collections.abc import Iterable, Mapping
from typing import Any

from batchscope.consumers.elasticsearch.client import Client, reason
from batchscope.schemas.documents import Collection, FieldType

log = logging.getLogger(__name__)

Json = dict[str, Any]

WRITTEN_AT = "written_at"
# Holds what the server must keep without looking at it.
UNINDEXED = "unindexed"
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
    """Makes each index ready before this process first writes to it."""

    def __init__(self, client: Client, shards: int, *, templates: bool) -> None:
        self._client = client
        self._shards = shards
        self._installs_templates = templates
        self._templates: set[str] = set()
        self._ready: set[str] = set()
        # By index and open object, the keys that are fields.
        self._open_keys: dict[tuple[str, str], set[str]] = {}

    def install_template(self, name: str, fields: Json, *, dated: bool = False) -> None:
        if name in self._templates or not self._installs_templates:
            return
        settings = {
            "number_of_shards": self._shards,
            # A single node stays green, and a cluster keeps a copy.
            "auto_expand_replicas": "0-1",
            "mapping.total_fields.limit": FIELD_LIMIT,
            # Otherwise a deleted id refuses lower versions for a minute, and what is loaded again is lost.
            "gc_deletes": "-1",
        }
        template = {
            "index_patterns": [f"{name}-*" if dated else name],
            # Above Elasticsearch's own templates, which claim prefixes such as "metrics" and "logs".
            "priority": 500,
            "template": {"settings": settings, "mappings": _mapping(fields)},
        }
        self._client.request("PUT", f"/_index_template/{name}", template)
        self._templates.add(name)

    def prepare(self, index: str, fields: Json) -> None:
        """Create the index from its template, or give it the fields that this release has added."""
        if index in self._ready:
            return
        reply = self._client.request("PUT", f"/{index}", allow=(400,))
        if reply.status == 400:
            if "already exists" not in reason(reply.body):
                raise self._client.failure(reply)
            self._client.request("PUT", f"/{index}/_mapping", _mapping(fields))
        self._ready.add(index)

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


def _mapping(fields: Json) -> Json:
    return {"dynamic": False, "properties": {**fields, WRITTEN_AT: FIELD_MAPPINGS["date"]}}
