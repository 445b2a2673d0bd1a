"""Keeps an index of current records, as Logstash did. The index may be one that Logstash made."""

from collections.abc import Iterable, Iterator

import msgspec

from batchscope.consumers.fifemon.documents import Body, RecordType, iso
from batchscope.schemas.ads import Section
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.stores.elasticsearch import bulk, search
from batchscope.stores.elasticsearch.client import Client, reason


class Index:
    """A record's version is the time of its poll, which is above any count of writes that Logstash left."""

    def __init__(self, client: Client, name: str, kind: RecordType) -> None:
        self._client = client
        self._name = name
        self._kind = kind

    def ensure(self) -> None:
        if self._client.request("GET", f"/{self._name}/_mapping", allow=(404,)).status != 404:
            return
        # The rest is mapped as under Logstash, except that no text is taken for a date and no fraction is cut off.
        dates = {name: {"type": "date"} for name in ("@timestamp", "timestamp", *self._kind.dates)}
        numbers = {"numbers": {"match_mapping_type": "long", "mapping": {"type": "double"}}}
        mappings = {"date_detection": False, "dynamic_templates": [numbers], "properties": dates}
        index = {"settings": {"auto_expand_replicas": "0-1"}, "mappings": mappings}
        reply = self._client.request("PUT", f"/{self._name}", index, allow=(400,))
        if reply.status == 400 and "already_exists" not in reason(reply.body):
            raise self._client.failure(reply)

    def put(self, records: Iterable[Body], polled_at: int) -> list[DeadLetter]:
        of_logstash = {"@timestamp": iso(polled_at), "@version": "1", "type": self._kind.name}
        actions = (
            bulk.write(self._name, self._id(record), polled_at, msgspec.json.encode(record | of_logstash))
            for record in records
        )
        return bulk.send(self._client, actions)

    def remove_departed(self, pool: str, section: Section, polled_at: int) -> list[DeadLetter]:
        """Removes what this poll did not write, but nothing of another pool or of a daemon that did not answer."""
        failed = {reply.daemon for reply in section.replies if reply.failure}
        answered = {reply.daemon for reply in section.replies} - failed
        if section.failure or (failed and not answered):
            return []
        departed = (
            bulk.delete(self._name, id_, polled_at - 1)
            for id_, record in self._older_than(polled_at)
            if record.get("schedd") in answered or (record.get("pool") == pool and record.get("schedd") not in failed)
        )
        return bulk.send(self._client, departed)

    def _older_than(self, polled_at: int) -> Iterator[tuple[str, Body]]:
        self._client.request("POST", f"/{self._name}/_refresh")
        # Names are compared by the caller, since Logstash's versions mapped text in different ways.
        request = {"query": {"range": {"timestamp": {"lt": iso(polled_at)}}}, "_source": ["pool", "schedd"]}
        for hit in search.hits(self._client, self._name, request):
            yield hit["_id"], hit.get("_source", {})

    def _id(self, record: Body) -> str:
        return bulk.bounded_id(record[self._kind.id_field])
