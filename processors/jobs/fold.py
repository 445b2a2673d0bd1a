"""The fold that keeps the ledger. It sees all the facts of a cluster, in any order."""

import sqlite3
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import msgspec
from msgspec import structs

from batchscope.processors.jobs import merging, runs, state
from batchscope.processors.jobs.hours import Hour
from batchscope.processors.jobs.merging import NO_EPOCH, ONLY_SAMPLES, Entry
from batchscope.processors.jobs.publishing import Outcome, publish
from batchscope.processors.jobs.state import EARLIER_RUNS, Change, State, pack
from batchscope.runtime.settings import Settings
from batchscope.schemas.batching import batched
from batchscope.schemas.job_facts import Fact, JobFacts, QueueEnd
from batchscope.schemas.stream import Folded

DAY = 86400
# A running job is published at most once in this many `publish_seconds`, which is a minute by default.
PAUSES = 6
# Of what is due, so that new facts do not wait long.
MOST_AT_ONCE = 2000

_CHANGES = msgspec.msgpack.Decoder(Change)


class LedgerFold:
    def __init__(
        self,
        database: sqlite3.Connection,
        settings: Settings,
        *,
        logged: bool = True,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._state = State(database)
        self._logged = logged
        self._clock = clock
        self._pause = PAUSES * settings.publish_seconds
        # An unfinished run is logged and published again this often, so that it outlives the topics' retention.
        self._renewal = max(min(DAY, settings.horizon_seconds / 2), 2 * self._pause)

    def apply(self, records: Sequence[JobFacts]) -> Folded:
        folded, now = Folded(), self._clock()
        for batch in records:
            if batch.minutes:
                self._state.add_minutes(batch.cluster, batch.minutes, now, now + self._pause)
                self._log(folded, Change(batch.cluster, minutes=batch.minutes))
            if batch.facts or batch.stored:
                self._take_facts(batch, now, folded)
            if batch.queue_end and self._state.is_news(batch.cluster, batch.queue_end):
                self._end_queue(batch.cluster, batch.queue_end, now, folded)
        self._publish_due(now, now, folded)
        return folded

    def flush(self) -> Iterator[Folded]:
        now = self._clock()
        while self._publish_due(now + self._pause, now, folded := Folded()):
            yield folded

    def restore(self, changes: Sequence[bytes], logged_at: float) -> None:
        for change in map(_CHANGES.decode, changes):
            if change.minutes:
                self._state.add_minutes(change.cluster, change.minutes, logged_at, logged_at)
            self._state.restore_hours(change.hours, logged_at)
            entries = [self._with_known(entry, logged_at) for entry in state.unpack_entries(change.entries)]
            self._state.save_entries(entries, logged_at)
            if change.unchanged:
                self._state.save_unchanged(change.cluster, change.unchanged, logged_at)
            if change.queue_end and self._state.is_news(change.cluster, change.queue_end):
                self._state.save_queue_end(change.cluster, change.queue_end)

    def expire(self, before: float) -> None:
        self._state.expire(before)

    def _with_known(self, logged: Entry, logged_at: float) -> Entry:
        """A worker that has stalled can log an older state after its successor's."""
        known = self._state.entry(logged.cluster, logged.job, logged.at, logged.epoch)
        if known is None:
            return logged
        older, newer = (logged, known) if logged.revision < known.revision else (known, logged)
        before = pack(newer)
        for fact in older.facts:
            merging.keep(newer, fact)
        newer.missed_at = max(newer.missed_at, older.missed_at)
        if pack(newer) != before:
            newer.due_at = logged_at
        return newer

    def _take_facts(self, batch: JobFacts, now: float, folded: Folded) -> None:
        by_job: defaultdict[str, list[Fact]] = defaultdict(list)
        for fact in (*batch.facts, *batch.stored):
            by_job[fact.job].append(fact)
        ends = {name: self._state.queue_end(batch.cluster, name) for name in ("htcondor", "slurm")}
        unchanged: defaultdict[int, list[tuple[str, int]]] = defaultdict(list)
        # Polls that come from files can overtake one another.
        times = [fact.seen_at or 0 for fact in batch.facts if fact.scheduler == "htcondor" and fact.source == "queue"]
        ended_at = ends["htcondor"].seen_at if ends["htcondor"] else 0
        overtaken = self._state.unchanged_since(batch.cluster, max(min(times), ended_at) + 1) if times else {}
        outcome, known = Outcome(), self._state.known(batch.cluster, by_job)
        for job, facts in by_job.items():
            places = [merging.place_of(fact) for fact in facts]
            since = min(places)[0]
            entries = self._state.entries(batch.cluster, job, since) if job in known else []
            told: set[str] = set()
            is_urgent = False
            for fact, place in zip(facts, places, strict=True):
                entry = _entry_at(entries, batch.cluster, job, *place)
                if fact.revision:
                    if fact.revision > entry.revision:
                        entry.revision, entry.digest = fact.revision, 0
                elif fact.source == "queue" and overtaken.get(hash((job, entry.at)), 0) > (fact.seen_at or 0):
                    continue
                elif _is_unchanged(entry, fact):
                    unchanged[fact.seen_at or 0].append((job, entry.at))
                    continue
                else:
                    _add(entry, fact, ends[fact.scheduler], batch.have_left)
                told.add(id_ := entry.id)
                outcome.entries[id_] = entry
                is_urgent |= not (fact.status == entry.status == "running")
            if told:
                self._derive(entries, since, told, now, outcome, may_wait=not is_urgent, is_new=job not in known)
        self._save(batch.cluster, outcome, now, folded)
        for seen_at, names in unchanged.items():
            packed = state.unchanged(seen_at, names)
            self._state.save_unchanged(batch.cluster, packed, now)
            self._log(folded, Change(batch.cluster, unchanged=packed))

    def _end_queue(self, cluster: str, end: QueueEnd, now: float, folded: Folded) -> None:
        by_job: defaultdict[str, list[int]] = defaultdict(list)
        for job, at in self._state.missing(cluster, end):
            by_job[job].append(at)
        outcome, last = Outcome(), self._state.queue_end(cluster, end.scheduler)
        for job, missing in by_job.items():
            entries = self._state.entries(cluster, job, min(missing))
            for entry in entries:
                if entry.at in missing and entry.epoch == NO_EPOCH:
                    entry.missed_at = end.seen_at
                    _note_last_listing(entry, last, end)
                    outcome.entries[entry.id] = entry
            self._derive(entries, min(missing), set(), now, outcome)
        self._save(cluster, outcome, now, folded)
        # Last, so that a changelog that is cut short has the listing end again.
        self._state.save_queue_end(cluster, end)
        self._log(folded, Change(cluster, queue_end=end))

    def _publish_due(self, until: float, now: float, folded: Folded) -> bool:
        """Says whether anything was due."""
        earliest: dict[tuple[str, str], int] = {}
        for cluster, job, at in self._state.due(until, MOST_AT_ONCE):
            earliest[cluster, job] = min(at, earliest.get((cluster, job), at))
        outcomes: defaultdict[str, Outcome] = defaultdict(Outcome)
        for (cluster, job), since in earliest.items():
            entries = self._state.entries(cluster, job, since) or [Entry(cluster, job, ONLY_SAMPLES, NO_EPOCH)]
            self._derive(entries, since, set(), now, outcomes[cluster], may_wait=until == now, renew_by=until)
        for cluster, outcome in outcomes.items():
            self._save(cluster, outcome, now, folded)
        return bool(earliest)

    def _derive(
        self,
        entries: list[Entry],
        since: int,
        told: set[str],
        now: float,
        outcome: Outcome,
        *,
        may_wait: bool = False,
        renew_by: float = 0,
        is_new: bool = False,
    ) -> None:
        """Publish what has changed under one job id. `told` has the entries that a fact came for, even a repeat."""
        if may_wait and (due_at := self._next_turn(entries)) > now:
            for entry in entries:
                if entry.id in told or (entry.due_at is not None and entry.due_at < due_at):
                    entry.due_at = due_at
                    outcome.entries[entry.id] = entry
            self._state.postpone_hours(entries[0].cluster, entries[0].job, due_at)
            return

        entries, first, hours = (entries, ONLY_SAMPLES, []) if is_new else self._with_hours(entries, since)
        derived = [run for run in runs.of(entries) if run.entry.at >= first]
        again, whole = set(told), set()
        for run in derived:
            if not run.job.is_queued:
                if run.job.id in told:
                    whole.add(run.job.id)
            elif run.entry.renewed_at + self._renewal <= max(now, renew_by):
                run.entry.renewed_at = now
                again.add(run.job.id)
                whole.add(run.job.id)
                outcome.entries |= {entry.id: entry for entry in entries if entry.at == run.entry.at}
        for run in publish(derived, hours, self._state.minutes, again, whole, outcome):
            run.entry.published_at = now
            outcome.entries[run.job.id] = run.entry
        for run in derived:
            if run.entry.due_at != (due := run.entry.renewed_at + self._renewal if run.job.is_queued else None):
                run.entry.due_at = due
                outcome.entries[run.job.id] = run.entry

    def _next_turn(self, entries: list[Entry]) -> float:
        return max([entry.published_at + self._pause for entry in entries if entry.status == "running"], default=0)

    def _with_hours(self, entries: list[Entry], since: int) -> tuple[list[Entry], int, list[tuple[Hour, bool]]]:
        """The entries, the first `at` whose predecessors are among them, and the hours from then on."""
        cluster, job = entries[0].cluster, entries[0].job
        while True:
            earlier = sorted({entry.at for entry in entries if entry.at < since and entry.has_run})
            if len(earlier) < EARLIER_RUNS:
                return entries, ONLY_SAMPLES, self._state.hours(cluster, job, 0)
            hours = self._state.hours(cluster, job, earlier[1])
            # New minutes may belong to a run that is not loaded.
            behind = min((hour.hour for hour, is_behind in hours if is_behind), default=since)
            if behind >= since:
                return entries, earlier[1], hours
            since = behind
            entries = [e for e in self._state.entries(cluster, job, since) if e.at < entries[0].at] + entries

    def _save(self, cluster: str, outcome: Outcome, now: float, folded: Folded) -> None:
        folded.results += outcome.results
        hours = self._state.save_hours(list(outcome.hours.values()), now)
        entries = self._state.save_entries(list(outcome.entries.values()), now)
        if self._logged:
            folded.changes += [pack(Change(cluster, entries=some)) for some in batched(entries, len)]
            # After the entries, since a restored hour no longer counts as due.
            folded.changes += [pack(Change(cluster, hours=some)) for some in batched(hours, len)]

    def _log(self, folded: Folded, change: Change) -> None:
        if self._logged:
            folded.changes.append(pack(change))


def _entry_at(entries: list[Entry], cluster: str, job: str, at: int, epoch: int) -> Entry:
    """Adds it in its place if it is new."""
    index = bisect_left(entries, (at, epoch), key=lambda entry: (entry.at, entry.epoch))
    if index == len(entries) or (entries[index].at, entries[index].epoch) != (at, epoch):
        entries.insert(index, Entry(cluster, job, at, epoch))
    return entries[index]


def _is_unchanged(entry: Entry, fact: Fact) -> bool:
    """Every poll of a pool has every job, and most of them wait as they did before."""
    if fact.scheduler != "htcondor" or fact.source != "queue" or not entry.facts:
        return False
    [known] = entry.facts
    if known.source != "queue":
        return True
    if fact.status == "running" or entry.queued_at is None or (fact.seen_at or 0) <= (known.seen_at or 0):
        return False
    return structs.replace(fact, seen_at=known.seen_at) == known


def _note_last_listing(entry: Entry, last: QueueEnd | None, end: QueueEnd) -> None:
    """An unchanged HTCondor job keeps the time of its first listing. Once it has left, its last one matters."""
    if end.scheduler == "htcondor" and last and last.seen_at < end.seen_at and not last.is_silent_on(entry.job):
        [fact] = entry.facts
        entry.facts = [structs.replace(fact, seen_at=max(fact.seen_at or 0, last.seen_at))]


def _add(entry: Entry, fact: Fact, last: QueueEnd | None, has_left: bool) -> None:
    seen_at = fact.seen_at or 0
    if last and seen_at < last.seen_at and not merging.has_ended(fact) and not last.is_silent_on(fact.job):
        # The fact is older than the last whole listing, which has shown whether the run is still in the queue.
        if entry.queued_at is None:
            entry.missed_at = max(entry.missed_at, last.seen_at)
        elif fact.scheduler == "htcondor":
            return
    if has_left:
        entry.missed_at = max(entry.missed_at, seen_at + 1)
    merging.keep(entry, fact)
