"""Fifemon's job and slot records, from polls of their own, to stdout or to Elasticsearch."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import msgspec

from batchscope.consumers.fifemon import documents
from batchscope.consumers.fifemon.documents import Body, Origin
from batchscope.producers.condor import pool as pool_source
from batchscope.producers.condor.selection import Selection
from batchscope.runtime import telemetry
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import JOBS, SLOTS, MetricSection, PollEvent
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import Unavailable
from batchscope.schemas.stream import Idle, RawRecord, Source

KINDS = {JOBS: documents.JOB, SLOTS: documents.SLOT}


class Records:
    """`constraints` has the sections that are wanted, each with its flag's name and value."""

    def __init__(self, settings: Settings, constraints: Mapping[MetricSection, tuple[str, str | None]]) -> None:
        self.pool = settings.pool or "localhost"
        # Both "slots" and "glideins" ask for every slot, but the first also asks the schedds for their running jobs.
        sections: tuple[MetricSection, ...] = tuple("glideins" if name == SLOTS else name for name in constraints)
        self._settings = replace(settings, pool=self.pool, pool_sections=sections, whole_ads=True, counters=())
        self._selections: dict[str, Selection] = {
            section: Selection(*given, KINDS[section].attributes) for section, given in constraints.items()
        }

    def polls(self, *, once: bool) -> Source:
        return pool_source.poll(self._settings, lambda _: None, once=once)

    def of(self, event: PollEvent) -> Iterator[Body]:
        if (chunk := event.chunk) and chunk.section in self._selections:
            origin = Origin(self.pool, chunk.daemon, event.polled_at, self._settings.sites_by_resource)
            for values in self._selections[chunk.section].of(chunk):
                if record := KINDS[chunk.section].make(values, origin):
                    yield record


class Printer:
    """A destination that prints JSON lines."""

    def __init__(self, records: Records) -> None:
        self._records = records

    def checkpoint(self, records: Sequence[RawRecord | DeadLetter], positions: Mapping[str, str]) -> None:
        for event in records:
            if isinstance(event, PollEvent):
                sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(self._records.of(event)))
        sys.stdout.flush()


def indexing(records: Records, polls: Source, settings: Settings, prefix: str = "fifemon") -> Source:
    """A source that puts its polls into the indices, and passes on only refusals and pauses.

    A poll that meets an outage is given up, since the next one replaces all that it had to say.
    """
    from batchscope.consumers.fifemon.index import Index
    from batchscope.stores.elasticsearch.client import Client  # takes a second to import

    with closing(Client(settings)) as client:
        indices = {section: Index(client, f"{prefix}-{section}", kind) for section, kind in KINDS.items()}
        begun = given_up = None
        for item in polls:
            if isinstance(item, Idle | DeadLetter):
                yield item
            elif isinstance(item, PollEvent) and item.poll != given_up:
                telemetry.count("records_in")
                try:
                    if item.poll != begun:
                        begun = item.poll
                        for index in indices.values():
                            index.ensure()
                    if item.chunk and item.chunk.section in indices:
                        yield from indices[item.chunk.section].put(records.of(item), item.polled_at)
                    for section in item.manifest.sections if item.manifest else ():
                        if section.name in indices:
                            yield from indices[section.name].remove_departed(records.pool, section, item.polled_at)
                except Unavailable as error:
                    given_up = item.poll
                    yield refusal(error)
                # Gives the metrics their turn.
                yield Idle(0)
