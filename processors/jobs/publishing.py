"""Derives the records of one job id from its entries and hours, and gives those that have changed."""

import math
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field

from batchscope.processors.jobs import figures, hours, released, revisions, runs
from batchscope.processors.jobs.hours import Cut, Hour
from batchscope.processors.jobs.merging import NO_EPOCH, ONLY_SAMPLES, Entry
from batchscope.processors.jobs.state import pack
from batchscope.schemas.job import HOUR
from batchscope.schemas.job_facts import NodeMinute
from batchscope.schemas.stream import Record

# An hour's revision leaves room for it to be cut anew this often, so that more samples always give a higher one.
_CUTS = 256


@dataclass
class Outcome:
    """What is to be sent, and what is to be saved and logged. Both are by id, so that each is saved once."""

    results: list[Record] = field(default_factory=list)
    entries: dict[str, Entry] = field(default_factory=dict)
    hours: dict[tuple[str, str, int], Hour] = field(default_factory=dict)


def publish(
    derived: Sequence[runs.Run],
    all_hours: Sequence[tuple[Hour, bool]],
    read_minutes: Callable[[Hour], list[NodeMinute]],
    again: Container[str],
    hours_again: Container[str],
    outcome: Outcome,
) -> list[runs.Run]:
    """Returns the runs that were published: those that changed, and those whose id is in `again`."""
    if all_hours:
        _cut_hours(derived, all_hours, read_minutes, hours_again, outcome)
    published = []
    for run in derived:
        entry, job = run.entry, run.job
        if entry.at == ONLY_SAMPLES and job.replaced_by and not entry.revision:
            # Nobody has heard of it, so there is nothing to withdraw.
            continue
        own: list[Hour] = []
        if all_hours and job.samples_from is not None:
            end = math.inf if job.ended_at is None else job.ended_at + 1
            own = [hour for hour, _ in all_hours[_overlapping(all_hours, job.samples_from, end)]]
        revision = revisions.of(run, sum([hour.samples for hour in own]) if own else 0)
        if own:
            hours.add_usage(job, [hour.cuts[job.id] for hour in own if job.id in hour.cuts])
        for name, value in figures.derived(job).items():
            setattr(job, name, value)

        digest = zlib.crc32(pack(job)) + 1
        if digest == entry.digest and revision <= entry.revision and job.id not in again:
            continue
        # The facts alone nearly always give a higher revision. They need not where a store holds a record whose own
        # facts were forgotten, or where a late run has come between two others.
        job.revision = max(revision, entry.revision + (digest != entry.digest))
        entry.revision, entry.digest, entry.status, entry.number = job.revision, digest, job.status, job.run or 0
        entry.is_replaced = job.replaced_by is not None
        outcome.results.append(job)
        if finished := released.finished(job):
            outcome.results.append(finished)
        published.append(run)
    return published


def _overlapping(all_hours: Sequence[tuple[Hour, bool]], start: int, end: float) -> slice:
    return slice(*(bisect_left(all_hours, edge, key=lambda each: each[0].hour) for edge in (start - HOUR + 1, end)))


def _cut_hours(
    derived: Sequence[runs.Run],
    all_hours: Sequence[tuple[Hour, bool]],
    read_minutes: Callable[[Hour], list[NodeMinute]],
    again: Container[str],
    outcome: Outcome,
) -> None:
    spans = {run.job.id: hours.span_of(run.job) for run in derived}
    # An HTCondor job's hours are published for the whole job, and not for each run as well.
    counted = {run.job.id for run in derived if run.entry.epoch == NO_EPOCH and run.entry.at != ONLY_SAMPLES}

    by_hour: defaultdict[int, dict[str, tuple[int, int]]] = defaultdict(dict)
    for key, (start, end) in spans.items():
        for hour, _ in all_hours[_overlapping(all_hours, start, end)] if start < end else ():
            by_hour[hour.hour][key] = max(start, hour.hour), int(min(end, hour.hour + HOUR))

    for hour, is_behind in all_hours:
        wanted = by_hour[hour.hour]
        before = {key: cut for key, cut in hour.cuts.items() if key in spans}
        after = before
        if is_behind or wanted != {key: (cut.start, cut.end) for key, cut in before.items()}:
            after = _cuts(hour, wanted, before, read_minutes(hour))
            hour.cuts = {key: cut for key, cut in hour.cuts.items() if key not in spans} | after
            outcome.hours[hour.cluster, hour.job, hour.hour] = hour
        changed = [key for key in before | after if key in counted and before.get(key) != after.get(key)]
        if changed:
            hour.revision = max(revisions.FIRST + hour.samples * _CUTS, hour.revision + 1)
        for key in dict.fromkeys([*changed, *(key for key in after if key in again and key in counted)]):
            outcome.hours[hour.cluster, hour.job, hour.hour] = hour
            if any(cut and cut.minutes for cut in (before.get(key), after.get(key))):
                outcome.results.append(hours.published(hour, key, after.get(key)))


def _cuts(
    hour: Hour, wanted: dict[str, tuple[int, int]], before: dict[str, Cut], minutes: list[NodeMinute]
) -> dict[str, Cut]:
    samples = sum(each.samples for each in minutes if hour.hour <= each.minute < hour.hour + HOUR)
    if samples < hour.samples:
        # The hour's minutes have been forgotten, so a cut that was made of them all is the best there is.
        return {key: cut for key, cut in before.items() if key in wanted}
    hour.samples = samples
    return {key: hours.cut(minutes, *span) for key, span in wanted.items()}
