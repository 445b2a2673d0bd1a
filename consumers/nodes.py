"""Keeps a record of each node of either scheduler, and of when its agent was last heard."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from batchscope.schemas.ads import SLOTS, PollEvent, SlotAd, is_whole
from batchscope.schemas.catalogue.host import HOST
from batchscope.schemas.collections.nodes import AGENT_RENEWAL_SECONDS, AGENTS, NODES
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.documents import Between, Document, Store
from batchscope.schemas.job import HOUR
from batchscope.schemas.slurm_jobs import SlurmJobBatch
from batchscope.schemas.statistics import StatBatch
from batchscope.schemas.stream import Record

Body = dict[str, Any]
_SIZES = ("cpus", "gpus", "memory_bytes")


class _Details(msgspec.Struct, rename="pascal"):
    draining: Any = None
    drain_reason: Any = None
    last_drain_start_time: Any = None
    absent: Any = None


class _Poll:
    """The machines of one poll of a pool, as its chunks come."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.machines: dict[str, Body] = {}
        self.chunks: defaultdict[str, set[int]] = defaultdict(set)


class NodeSink:
    """The store stays its owner's to close."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._polls: dict[str, _Poll] = {}
        # By cluster: when all its machines were last written, and each as it then was or has since become.
        self._written: dict[str, tuple[int, dict[str, Body]]] = {}
        self._heard: dict[tuple[str, str], int] = {}

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        refused, heard = [], dict[tuple[str, str], int]()
        for record in records:
            if isinstance(record, SlurmJobBatch):
                bodies = (msgspec.to_builtins(node) | {"scheduler": "slurm"} for node in record.nodes)
                refused += self._store.put(NODES, [_document(record.cluster, record.seen_at, body) for body in bodies])
            elif isinstance(record, PollEvent):
                refused += self._follow(record)
            elif isinstance(record, StatBatch) and record.family == HOST.name and "instance" in record.dimensions:
                for key, minute in _last_minutes(record):
                    if minute >= max(heard.get(key, 0), self._heard.get(key, 0) + AGENT_RENEWAL_SECONDS):
                        heard[key] = minute
        agents = [_document(cluster, minute, {"node": node}) for (cluster, node), minute in heard.items()]
        refused += self._store.put(AGENTS, agents)
        self._heard |= heard
        return refused

    def close(self) -> None:
        """Nothing is held back that the next poll does not bring again."""

    def _follow(self, event: PollEvent) -> list[DeadLetter]:
        poll = self._polls.get(event.cluster)
        if event.chunk and event.chunk.section == SLOTS:
            if poll is None or poll.name != event.poll:
                poll = self._polls[event.cluster] = _Poll(event.poll)
            if event.chunk.index not in poll.chunks[event.chunk.daemon]:
                poll.chunks[event.chunk.daemon].add(event.chunk.index)
                for slot in event.chunk.slots:
                    _add_slot(poll.machines, slot)
        for section in event.manifest.sections if event.manifest else ():
            own = poll if poll and poll.name == event.poll else _Poll(event.poll)
            is_all = not section.failure and all(is_whole(reply, own.chunks[reply.daemon]) for reply in section.replies)
            if section.name == SLOTS and is_all:
                return self._replace(event.cluster, event.polled_at, own.machines)
        return []

    def _replace(self, cluster: str, polled_at: int, machines: dict[str, Body]) -> list[DeadLetter]:
        """A machine that has left the pool is dropped, since glideins come and go."""
        whole_at, before = self._written.get(cluster, (0, {}))
        if is_due := not 0 <= polled_at - whole_at < HOUR:
            whole_at, before = polled_at, {}
        changed = [_document(cluster, polled_at, body) for name, body in machines.items() if before.get(name) != body]
        refused = self._store.put(NODES, changed)
        if is_due:
            self._store.delete_where(
                NODES, {"cluster": cluster, "scheduler": "htcondor", "seen_at": Between(end=polled_at)}
            )
        self._store.delete(NODES, [f"{cluster}/htcondor/{name}" for name in before.keys() - machines.keys()], polled_at)
        self._written[cluster] = whole_at, machines
        return refused


def _add_slot(machines: dict[str, Body], slot: SlotAd) -> None:
    """A partitionable slot has what is left of it, so a machine's slots add up to the machine."""
    name = slot.machine or slot.id.rpartition("@")[2]
    # As jobs and agents name it. An address has no short form.
    name = name if name.replace(".", "").isdecimal() else name.partition(".")[0]
    body = machines.setdefault(name, {"node": name, "scheduler": "htcondor", "state": "idle"})
    for size in _SIZES:
        if (amount := getattr(slot, size)) is not None:
            body[size] = body.get(size, 0) + amount
            body[f"allocated_{size}"] = body.get(f"allocated_{size}", 0) + amount * (
                slot.state in ("Claimed", "Preempting")
            )
    if "Drain" in slot.classad or "Absent" in slot.classad:
        try:
            details = msgspec.json.decode(slot.classad, type=_Details)
        # The sink of whole ads reports it.
        except (msgspec.DecodeError, RecursionError):
            details = _Details()
        if details.absent is True or details.draining is True or slot.state == "Drained":
            body["state"] = "absent" if details.absent is True else "drained"
            if isinstance(details.drain_reason, str):
                body["reason"] = details.drain_reason[:500]
            if isinstance(details.last_drain_start_time, int) and 0 < details.last_drain_start_time < 2**32:
                body["since"] = details.last_drain_start_time
    used = body.get("allocated_cpus", 0)
    if body["state"] in ("drained", "draining"):
        body["state"] = "draining" if used else "drained"
    elif body["state"] != "absent":
        body["state"] = "idle" if not used else "mixed" if used < body["cpus"] else "allocated"


def _last_minutes(batch: StatBatch) -> Iterator[tuple[tuple[str, str], int]]:
    cluster, instance = batch.dimensions.index("cluster"), batch.dimensions.index("instance")
    for entity, minute in zip(batch.entity.tolist(), batch.minute.tolist(), strict=True):
        yield (batch.entities[entity][cluster], batch.entities[entity][instance]), minute


def _document(cluster: str, seen_at: int, body: Body) -> Document:
    known = {name: value for name, value in body.items() if value is not None}
    name = f"{cluster}/{body.get('scheduler', 'agent')}/{body['node']}"
    return Document(name, seen_at, {**known, "cluster": cluster, "seen_at": seen_at})
