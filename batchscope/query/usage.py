"""Who used and wasted how much, by calendar period. The store does the adding."""

import difflib
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from itertools import chain, groupby, islice, pairwise
from typing import Any, NamedTuple

from msgspec import Struct

from batchscope.query import periods, times
from batchscope.query.jobs import ledger, selection
from batchscope.query.jobs.selection import Selection
from batchscope.query.periods import Period
from batchscope.query.units import human
from batchscope.query.viewer import Viewer
from batchscope.runtime.settings.serve import ServeSettings
from batchscope.schemas.collections.ledger import FOR_EVER, LEDGER, QUEUED_UNSEEN_SECONDS, USAGE
from batchscope.schemas.documents import Between, MinuteSelection, Spread, Store, Sums, Where
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.job import HOUR

KEYS = USAGE.keys
FIGURES = (
    *("jobs", "failed_jobs", "core_hours", "gpu_hours", "memory_gb_hours", "wasted_core_hours", "wasted_gpu_hours"),
    *("badput_core_hours", "measured_share", "gpu_measured_share", "mean_wait_seconds", "incomplete_runs"),
    *("energy_kwh", "estimated_energy_kwh", "idle_energy_kwh", "energy_measured_share", "co2_kg"),
)
# Each amount costs a pass over the records' values, so a page leaves out those of memory, badput and energy.
CORES_AND_GPUS = USAGE._replace(
    amounts=tuple(f"{part}{unit}_hours" for part in ("", "wasted_", "measured_") for unit in ("core", "gpu"))
)
KWH = 3.6e6
MAX_PERIODS = 1000
# How many periods a question without a start covers.
_DEFAULT_PERIODS: dict[Period, int] = {"day": 30, "week": 12, "month": 12, "year": 10}

Row = dict[str, Any]


class UsageQuestion(Struct, kw_only=True, frozen=True):
    by: tuple[str, ...] = ()
    period: Period | None = None
    # As typed. One without a zone is in `timezone`.
    start: str | None = None
    end: str | None = None
    timezone: str | None = None
    jobs: Selection = Selection()


class Usage(NamedTuple):
    start: str
    end: str
    timezone: str
    by: tuple[str, ...]
    # What the totals leave out.
    notes: list[str]
    # By period, and the most core-hours first. Each has `time`, the keys and the FIGURES, with None for unknown.
    rows: Iterable[Row]


def usage(
    store: Store, viewer: Viewer, question: UsageQuestion, now: float, site: ServeSettings, summed: Spread = USAGE
) -> Usage:
    """Of the jobs that the viewer may see. The rows are worked out as they are read."""
    zone, by = periods.zone_of(question.timezone or site.timezone or "UTC"), _keys(question)
    where, records = selection.where(viewer, question.jobs), ledger.of(store)
    first_end, last_end = (_extreme_end(records, order) for order in ("held_until", "-held_until"))
    start, end = _span(question, zone, last_end, math.ceil(now))
    labels = list(islice(periods.starts(question.period, start, end, zone), MAX_PERIODS + 1)) if question.period else []
    if len(labels) > MAX_PERIODS:
        raise WrongUsage("period", f"it is past the limit of {MAX_PERIODS:,} periods", "Ask for a shorter span.")
    edges = [start, *labels[1:], end]
    names = {edge: periods.iso(at, zone) for edge, at in zip(edges, labels or [start], strict=False)}

    notes = ledger.gaps(store, question.jobs.cluster)
    if first_end is None:
        notes.append("There are no records of jobs that ran. Load them with `batchscope run`.")
    elif start < first_end:
        notes.append(f"The data begins at {periods.iso(first_end, zone)}: jobs that ended before that are missing.")
    elif question.start is None:
        notes.append(f"The data goes back to {periods.iso(first_end, zone)}. Give a start for more.")
    if not viewer.is_admin:
        led = f", and those of {', '.join(sorted(viewer.accounts))}" if viewer.accounts else ""
        notes.append(f"This covers only your own jobs{led}.")
    if viewer.is_admin and question.jobs == Selection(cluster=question.jobs.cluster):
        notes += _unassigned_energy(store, question.jobs.cluster, start, end)
    found = totals(records, where, by, edges, now, summed)
    rows = (row(names[at], by, keys, amounts, site.co2_grams_per_kwh) for at, keys, amounts in found)
    return Usage(periods.iso(start, zone), periods.iso(end, zone), str(zone), by, notes, rows)


def totals(
    records: Store, where: Where, by: Sequence[str], edges: Sequence[int], now: float, summed: Spread = USAGE
) -> Iterator[Sums]:
    """The store's sums, with the two things that it cannot know. With a `now` of 0, running jobs count as stored."""
    corrections: defaultdict[int, list[Sums]] = defaultdict(list)
    for each in chain(_placed_runs(records, where, by, edges), _until_now(records, where, by, edges, now)):
        wanted = {name: amount for name, amount in each.amounts.items() if name in summed.amounts}
        corrections[each.start].append(each._replace(amounts=wanted))
    stored = groupby(records.sums(replace(LEDGER, spread=summed), where, by, edges), key=lambda sums: sums.start)
    following = next(stored, None)
    for start in edges[:-1]:
        found: defaultdict[tuple[str | None, ...], defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
        is_stored = following is not None and following[0] == start
        for _, keys, amounts in chain(following[1] if following and is_stored else (), corrections[start]):
            for name, amount in amounts.items():
                found[keys][name] += amount
        if is_stored:
            following = next(stored, None)
        # Rounded, so that both stores give the same figures.
        tidy = [Sums(start, keys, {n: max(round(a, 6), 0.0) for n, a in own.items()}) for keys, own in found.items()]
        tidy.sort(key=lambda sums: (-sums.amounts.get("core_hours", 0), [key or "" for key in sums.keys]))
        yield from (sums for sums in tidy if any(sums.amounts.values()))


def row(
    time: str, by: Sequence[str], keys: Sequence[str | None], amounts: dict[str, float], grams_per_kwh: float | None
) -> Row:
    def share(part: str, whole: str) -> float | None:
        return round(amounts.get(part, 0) / amounts[whole], 6) if amounts.get(whole) else None

    counts = {name: round(amounts.get(name, 0)) for name in ("jobs", "failed_jobs", "incomplete_runs")}
    # Where every run is known, hours that none has were not held.
    held = {name: amounts.get(name, None if counts["incomplete_runs"] else 0.0) for name in ("core_hours", "gpu_hours")}
    derived = {
        "measured_share": share("measured_core_hours", "core_hours"),
        "gpu_measured_share": share("measured_gpu_hours", "gpu_hours"),
        "mean_wait_seconds": share("wait_seconds", "started_jobs"),
    }
    if "energy_joules" in amounts:
        parts = (name for name in ("energy", "estimated_energy", "idle_energy") if f"{name}_joules" in amounts)
        derived |= {f"{name}_kwh": round(amounts[f"{name}_joules"] / KWH, 9) for name in parts}
        derived["energy_measured_share"] = share("metered_core_hours", "core_hours")
        if grams_per_kwh is not None:
            derived["co2_kg"] = round(amounts["energy_joules"] / KWH * grams_per_kwh / 1000, 9)
    figures = amounts | counts | held | derived
    return {"time": time, **dict(zip(by, keys, strict=True)), **{name: figures.get(name) for name in FIGURES}}


def _unassigned_energy(store: Store, cluster: str | None, start: int, end: int) -> list[str]:
    where = {"cluster": [cluster]} if cluster else {}
    selected = MinuteSelection(
        "host.unassigned_energy_joules", ("cluster",), where, (), Between(start, end), 30 * 86400
    )
    joules = sum(merged.statistic.sum for merged in store.minutes(selected))
    return [f"Another {human(joules, 'joules')} of the nodes' processors and GPUs went to no job."] if joules else []


def _keys(question: UsageQuestion) -> tuple[str, ...]:
    if not (question.by or question.period or question.start or question.end):
        return ("user",)
    by = tuple(dict.fromkeys(key.lower() for key in question.by))
    for key in by:
        if key in _DEFAULT_PERIODS:
            raise WrongUsage("by", f"{key} is a period, and not a key", f"Give it as the period: --period {key}.")
        if key not in KEYS:
            guess = "".join(f"Did you mean {close}? " for close in difflib.get_close_matches(key, KEYS, 1))
            raise WrongUsage("by", f"usage has no key {key[:100]!r}", f"{guess}It has {', '.join(KEYS)}.")
    return by


def _extreme_end(records: Store, order: str) -> int | None:
    found = records.find(LEDGER, {"held_until": Between(0)}, fields=["held_until"], sort=[order], limit=1)
    return next((document.body["held_until"] for document in found), None)


def _span(question: UsageQuestion, zone: tzinfo, last_end: int | None, now: int) -> tuple[int, int]:
    start, end = (
        None if text is None else _moment(place, text, zone, now)
        for place, text in (("start", question.start), ("end", question.end))
    )
    if end is None:
        # For a store that is no longer fed, the span ends with its data.
        is_stale = last_end is not None and (start or 0) <= last_end < now - QUEUED_UNSEEN_SECONDS
        end = (last_end or 0) + 1 if is_stale else now
    if start is None:
        period = question.period or "day"
        start = max(periods.start_of(period, max(end - 1, 0), zone, 1 - _DEFAULT_PERIODS[period]), 0)
    if start >= end:
        raise WrongUsage("start", "it is not before the end", "Swap the two, or leave one out.")
    return start, end


def _moment(place: str, text: str, zone: tzinfo, now: float) -> int:
    if times.may_mean_months(text):
        raise WrongUsage(place, f"{text!r} could be minutes or months", "Give a date, such as 2026-03-01, or 30d.")
    if not 0 <= (moment := int(times.parse_time(place, text, now, zone))) <= FOR_EVER:
        raise WrongUsage(place, "it is before 1970 or after 2241", "Check the year.")
    return moment


def _placed_runs(records: Store, where: Where, by: Sequence[str], edges: Sequence[int]) -> Iterator[Sums]:
    """Moves the hours of HTCondor jobs that cross an edge from an even spread to the times of their runs."""
    fields, seen = [*by, *USAGE.amounts, "held_from", "held_until", "run_times"], set()
    for edge in edges:
        crossing: Where = {**where, "placed_until": Between(edge), "held_from": Between(end=edge)}
        for id_, _, body in records.find(LEDGER, crossing, fields=fields):
            if id_ not in seen:
                seen.add(id_)
                amounts = {name: body[name] for name in USAGE.amounts if name in body}
                runs = list(zip(body["run_times"][::2], body["run_times"][1::2], strict=True))
                held = sum(end - start for start, end in runs)
                shares = [(body["held_from"], body["held_until"], -1.0), *((a, b, (b - a) / held) for a, b in runs)]
                for start, end, share in shares:
                    yield from _spread(body, by, edges, start, end, {name: share * a for name, a in amounts.items()})


def _until_now(records: Store, where: Where, by: Sequence[str], edges: Sequence[int], now: float) -> Iterator[Sums]:
    """What running jobs have held since their records were made. Nothing has measured that time."""
    if not now or edges[-1] < now - QUEUED_UNSEEN_SECONDS or where.get("status", "running") != "running":
        return
    running: Where = {**where, "status": "running", "in_totals": True, "open_until": Between(now)}
    for _, _, body in records.find(LEDGER, running, fields=[*by, "held_until", "cores", "gpus", "memory_bytes"]):
        if (since := body.get("held_until", now)) < int(now):
            hours = (int(now) - since) / HOUR
            sizes = (("core_hours", "cores", 1), ("gpu_hours", "gpus", 1), ("memory_gb_hours", "memory_bytes", 2**30))
            amounts = {name: body[size] / unit * hours for name, size, unit in sizes if size in body}
            yield from _spread(body, by, edges, since, int(now), amounts)


def _spread(
    body: Row, by: Sequence[str], edges: Sequence[int], start: int, end: int, amounts: dict[str, float]
) -> Iterator[Sums]:
    keys = tuple(map(body.get, by))
    for first, last in pairwise(edges[max(bisect_right(edges, start) - 1, 0) : bisect_right(edges, end) + 1]):
        if (share := (min(end, last) - max(start, first)) / (end - start)) > 0:
            yield Sums(first, keys, {name: share * amount for name, amount in amounts.items()})
