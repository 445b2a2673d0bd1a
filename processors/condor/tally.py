"""Reduces a chunk of ads to sums. A poll's numbers all come from these, so nothing is kept for a single job."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from msgspec import Struct, structs

from batchscope.schemas.ads import WITHOUT_SLOT, AccountAd, Chunk, DaemonAd, JobAd, SlotAd

Key = TypeVar("Key")
Amounts = dict[str, float]

# Fifemon takes a partitionable slot with less than this left to be too small for any job.
USABLE_MEMORY_BYTES = 500 * 2**20
USABLE_DISK_BYTES = 2**30
NEW_GLIDEIN_SECONDS = 300

AGES = ("recent", "one_hour", "four_hours", "eight_hours", "one_day", "two_days", "one_week", "longer")
_AGE_LIMITS = (300, 3600, 14_400, 28_800, 86_400, 172_800, 604_800)


class JobKey(NamedTuple):
    group: str | None
    user: str | None
    status: str
    is_dag: bool
    # Of an idle, running or held job.
    age: str | None
    # Where it runs, or where it wants to.
    sites: tuple[str, ...]
    usage_model: str | None
    hold_code: int | None


class SlotKey(NamedTuple):
    type: str
    state: str
    group: str | None
    user: str | None
    is_exhausted: bool


class GlideinKey(NamedTuple):
    state: str
    site: str
    resource: str


class CounterKey(NamedTuple):
    name: str
    group_by: tuple[str, ...]
    keys: tuple[str, ...]


class Tally(Struct):
    """Amounts by name, for each kind of job or slot. A key may come more than once, and its amounts then add."""

    jobs: list[tuple[JobKey, Amounts]] = []
    slots: list[tuple[SlotKey, Amounts]] = []
    glideins: list[tuple[GlideinKey, Amounts]] = []
    counters: list[tuple[CounterKey, Amounts]] = []
    # What every slot of a startd repeats, and so must not be added up: by the startd's name.
    machines: dict[str, Amounts] = {}
    # These are few, and are kept one by one, without their ClassAds.
    daemons: list[DaemonAd] = []
    accounts: list[AccountAd] = []
    # `jobs` goes by requests, as Fifemon's paths do. Rows go by what is held: these amounts, where that differs.
    held: list[tuple[JobKey, Amounts]] = []


def of_chunk(chunk: Chunk) -> Tally:
    jobs = chunk.jobs or chunk.job_sets
    counted = [(job.counters, job.count) for job in jobs] + [(slot.counters, 1) for slot in chunk.slots]
    keyed = [(_job_key(job), job) for job in jobs]
    differing = {key for key, job in keyed if _holds_nothing(job) or job.cores not in (None, job.request_cpus)}
    return Tally(
        jobs=_summed((key, _job_amounts(job)) for key, job in keyed),
        held=_summed((key, _held_amounts(job)) for key, job in keyed if key in differing) if differing else [],
        slots=_summed((_slot_key(slot), _slot_amounts(slot) | _totals(slot, own=True)) for slot in chunk.slots),
        glideins=_summed((_glidein_key(slot), _slot_amounts(slot)) for slot in chunk.slots if slot.glidein_site),
        counters=_summed(
            (CounterKey(c.name, tuple(c.group_by), tuple(c.keys)), {"value": c.value * count})
            for counters, count in counted
            for c in counters
        ),
        machines={slot.id.split("@", 1)[-1]: _totals(slot, own=False) for slot in chunk.slots if slot.totals},
        daemons=[structs.replace(ad, classad="") for ad in chunk.daemons],
        accounts=[structs.replace(ad, classad="") for ad in chunk.accounts],
    )


def merge(tallies: Iterable[Tally]) -> Tally:
    """One tally in which each key comes once."""
    jobs: dict[JobKey, Amounts] = {}
    held: dict[JobKey, Amounts] = {}
    slots: dict[SlotKey, Amounts] = {}
    glideins: dict[GlideinKey, Amounts] = {}
    counters: dict[CounterKey, Amounts] = {}
    rest = Tally()
    for tally in tallies:
        own = dict(tally.held)
        held.update((key, dict(jobs.get(key, {}))) for key in own if key not in held)
        if held:
            add(held, ((key, own.get(key, amounts)) for key, amounts in tally.jobs if key in held))
        add(jobs, tally.jobs)
        add(slots, tally.slots)
        add(glideins, tally.glideins)
        add(counters, tally.counters)
        rest.machines.update(tally.machines)
        rest.daemons += tally.daemons
        rest.accounts += tally.accounts
    rest.held = [*held.items()]
    return structs.replace(
        rest, jobs=[*jobs.items()], slots=[*slots.items()], glideins=[*glideins.items()], counters=[*counters.items()]
    )


def as_held(tally: Tally) -> Iterable[tuple[JobKey, Amounts]]:
    """Of a tally in which each key comes once."""
    return (dict(tally.jobs) | dict(tally.held)).items() if tally.held else tally.jobs


def add(sums: dict[Key, Amounts], more: Iterable[tuple[Key, Amounts]]) -> None:
    for key, amounts in more:
        own = sums.get(key)
        if own is None:
            sums[key] = dict(amounts)
        else:
            for name, amount in amounts.items():
                own[name] = own.get(name, 0) + amount


def _summed(amounts: Iterable[tuple[Key, Amounts]]) -> list[tuple[Key, Amounts]]:
    sums: dict[Key, Amounts] = {}
    add(sums, amounts)
    return list(sums.items())


def _job_key(job: JobAd) -> JobKey:
    status = job.status_name
    sites: tuple[str, ...] = ()
    age = usage_model = hold_code = None
    if status == "idle":
        age, sites, usage_model = _age(job, job.submitted_at), job.desired_sites, job.usage_model or "unknown"
    elif status == "running":
        age, sites = _age(job, job.started_at), (job.site or "unknown",)
    elif status == "held":
        age, hold_code = _age(job, job.status_since), job.hold_code or 0
    return JobKey(job.group, job.user, status, job.is_dag, age, sites, usage_model, hold_code)


def _age(job: JobAd, since: int | None) -> str:
    return "unknown" if since is None else AGES[bisect_right(_AGE_LIMITS, job.reported_at - since)]


def _job_amounts(job: JobAd) -> Amounts:
    """Names are those of the catalogue. Only a running job uses anything."""
    cpus = 1 if job.request_cpus is None else job.request_cpus
    amounts = {
        "count": 1,
        "request_cpus": cpus,
        "request_gpus": job.request_gpus or None,
        "request_memory_bytes": job.request_memory_bytes,
        "request_disk_bytes": job.request_disk_bytes,
    }
    if job.status_name == "running":
        amounts["memory_bytes"], amounts["disk_bytes"] = job.memory_bytes, job.disk_bytes
        if job.started_at:
            amounts["core_seconds"] = max(job.reported_at - job.started_at, 0) * cpus
            amounts["cpu_seconds"] = (job.cpu_user_seconds or 0) + (job.cpu_system_seconds or 0)
    return {name: amount * job.count for name, amount in amounts.items() if amount is not None}


def _holds_nothing(job: JobAd) -> bool:
    return job.is_mirror or job.universe in WITHOUT_SLOT


def _held_amounts(job: JobAd) -> Amounts:
    if _holds_nothing(job):
        return {"count": job.count}
    amounts = _job_amounts(job)
    if job.cores and job.started_at and "core_seconds" in amounts:
        amounts["core_seconds"] = max(job.reported_at - job.started_at, 0) * job.cores * job.count
    return amounts


def _slot_key(slot: SlotAd) -> SlotKey:
    is_exhausted = slot.type == "Partitionable" and (
        not slot.cpus or (slot.memory_bytes or 0) < USABLE_MEMORY_BYTES or (slot.disk_bytes or 0) < USABLE_DISK_BYTES
    )
    return SlotKey(slot.type, slot.state, slot.group, slot.user, is_exhausted)


def _glidein_key(slot: SlotAd) -> GlideinKey:
    is_new = slot.started_at is None or slot.reported_at - slot.started_at < NEW_GLIDEIN_SECONDS
    return GlideinKey("New" if is_new else slot.state, slot.glidein_site or "", slot.glidein_resource or "Unknown")


def _slot_amounts(slot: SlotAd) -> Amounts:
    amounts = {
        "count": 1,
        "cpus": slot.cpus,
        "gpus": slot.gpus,
        "memory_bytes": slot.memory_bytes,
        "disk_bytes": slot.disk_bytes,
        "load": slot.load,
        # HTCondor's default weight is the number of CPUs.
        "weight": slot.cpus if slot.weight is None else slot.weight,
    }
    return {name: amount for name, amount in amounts.items() if amount is not None}


def _totals(slot: SlotAd, *, own: bool) -> Amounts:
    return {name: amount for name, amount in slot.totals.items() if name.startswith("TotalSlot") == own}
