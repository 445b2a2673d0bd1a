"""Keeps a document for each job and slot that is in the pool now."""

import logging
import uuid
from collections.abc import Sequence

import msgspec

from batchscope.consumers.condor import documents
from batchscope.consumers.condor.attributes import Places
from batchscope.consumers.condor.inventory import Inventory
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import JOB_SETS, JOBS, Chunk, JobAd, PollEvent, Section, SlotAd, is_whole
from batchscope.schemas.collections.condor import POLLS
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.documents import Document, Store
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Record

log = logging.getLogger(__name__)


def force_reload(store: Store) -> None:
    """Has every sink read the store again, which one that wrote beside them must do when it is done."""
    keys = [poll.id for poll in store.find(POLLS, {})]
    # A sink that begins a newer poll just then wins the write, without having read the store.
    while owned := [poll for poll in store.get(POLLS, keys) if poll.body["writer"]]:
        if store.put(POLLS, [poll._replace(body=poll.body | {"writer": ""}) for poll in owned]):
            return
        keys = [poll.id for poll in owned]


class AdSink:
    """The store stays its owner's to close."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._places = Places(store)
        self._writer = uuid.uuid4().hex
        self._inventorys: dict[str, Inventory] = {}

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        refused = []
        for event in records:
            if not isinstance(event, PollEvent):
                continue
            if event.chunk and (inventory := self._inventory_for(event, event.chunk.section)):
                refused += self._put_changed(event, event.chunk, inventory)
            for section in event.manifest.sections if event.manifest else ():
                if section.name == JOB_SETS:
                    self._note_poll(event, JOB_SETS, writer="")
                elif inventory := self._inventory_for(event, section.name):
                    self._delete_absent(event, section, inventory)
                elif section.name in documents.BY_SECTION:
                    log.info(
                        "%s: a newer poll is stored, so the current %s stay as they are", event.cluster, section.name
                    )
        return refused

    def close(self) -> None:
        while self._inventorys:
            self._inventorys.popitem()[1].close()

    def _inventory_for(self, event: PollEvent, section: str) -> Inventory | None:
        """None for a poll older than the newest, which would bring back what has left."""
        if section not in documents.BY_SECTION:
            return None
        key = documents.document_id(event.cluster, section)
        newest = next((document.body for document in self._store.get(POLLS, [key])), {})
        if event.polled_at < newest.get("polled_at", 0):
            return None
        # After a restart, or after another consumer has had the partition, only the store knows what it holds.
        known = self._inventorys.get(key)
        if known and (newest.get("writer") != self._writer or self._was_wiped(event, section, known)):
            self._inventorys.pop(key).close()
        if key not in self._inventorys:
            self._inventorys[key] = self._load(event.cluster, section)
        inventory = self._inventorys[key]
        if inventory.poll != event.poll:
            self._note_poll(event, section, self._writer)
            inventory.begin(event.poll)
        return inventory

    def _note_poll(self, event: PollEvent, section: str, writer: str) -> None:
        body = {"cluster": event.cluster, "section": section, "polled_at": event.polled_at, "writer": writer}
        self._store.put(POLLS, [Document(documents.document_id(event.cluster, section), event.polled_at, body)])

    def _was_wiped(self, event: PollEvent, section: str, inventory: Inventory) -> bool:
        """Asked once a poll. Unchanged ads are not written, so nothing else would bring them back."""
        ids = inventory.sample() if inventory.poll != event.poll else []
        return len(self._store.get(documents.BY_SECTION[section].collection, ids)) < len(ids)

    def _load(self, cluster: str, section: str) -> Inventory:
        collection, daemon_field, _ = documents.BY_SECTION[section]
        stored = self._store.find(collection, {"cluster": cluster}, fields=[daemon_field, "digest"])
        return Inventory((found.id, found.body[daemon_field], found.body["digest"]) for found in stored)

    def _put_changed(self, event: PollEvent, chunk: Chunk, inventory: Inventory) -> list[DeadLetter]:
        collection, daemon_field, _ = documents.BY_SECTION[chunk.section]
        # The jobs that a factory has yet to create have no ads of their own.
        listed: list[JobAd | SlotAd] = [*(job for job in chunk.jobs if not job.pending_reason), *chunk.slots]
        ads = {documents.document_id(event.cluster, ad.id): ad for ad in listed}
        digests = {key: documents.digest(ad, chunk.daemon) for key, ad in ads.items()}
        stored = inventory.digests(list(ads))
        shared = {"cluster": event.cluster, daemon_field: chunk.daemon, "changed_at": event.polled_at}
        changed, refused = [], []
        for key, ad in ads.items():
            if stored.get(key) == digests[key]:
                continue
            try:
                changed.append(Document(key, event.polled_at, documents.fields(ad) | shared | {"digest": digests[key]}))
            except (msgspec.DecodeError, RecursionError):
                refused.append(refusal(BadInput(key, "its classad is not a JSON object", "Correct its producer.")))
        # A slot's attributes are the administrator's choice.
        if chunk.section == JOBS:
            self._places.assign_fields(changed)
        if changed and (turned_down := self._store.put(collection, changed)):
            refused += turned_down
            # The store does not say which, so the next poll writes them all again.
            digests.update((document.id, "") for document in changed)
        inventory.note((key, chunk.daemon, digest) for key, digest in digests.items())
        inventory.chunks[chunk.daemon].add(chunk.index)
        return refused

    def _delete_absent(self, event: PollEvent, section: Section, inventory: Inventory) -> None:
        if section.failure is not None:
            return
        spared = [reply.daemon for reply in section.replies if not is_whole(reply, inventory.chunks[reply.daemon])]
        if spared and not documents.BY_SECTION[section.name].belongs_to_daemon:
            return
        for ids in inventory.absent(spared):
            self._store.delete(documents.BY_SECTION[section.name].collection, ids, event.polled_at)
