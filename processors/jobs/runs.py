"""Turns the entries under one job id into runs: which are the same, which are one job, and whose samples are whose."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby, pairwise

from msgspec import structs

from batchscope.processors.jobs.condor import MAX_TEXT_LENGTH
from batchscope.processors.jobs.merging import NO_EPOCH, ONLY_SAMPLES, Entry, merged
from batchscope.schemas.ads import MAX_TIME
from batchscope.schemas.job import ROUTED, UNKNOWN, Job, has_same_owner, is_same_job, scheduler_of
from batchscope.schemas.job_facts import Fact, checksum
from batchscope.schemas.statistics import MINUTE

# The hours of an HTCondor job that has more runs are spread evenly.
MAX_PLACED_RUNS = 500


@dataclass(slots=True)
class Run:
    entry: Entry
    # Its record, still without figures and revision.
    job: Job
    # What the record rests on. For the revision.
    facts: list[Fact]
    # Counts what the other runs have added to the record. For the revision.
    context: int = 0


def of(entries: Sequence[Entry]) -> list[Run]:
    """`entries` are in order of time, and follow one another."""
    told = [entry for entry in entries if entry.at != ONLY_SAMPLES]
    runs = (_of_condor if scheduler_of(entries[0].job) == "htcondor" else _of_slurm)(told)
    if entries[0].at == ONLY_SAMPLES:
        [entry, *_] = entries
        job = Job(entry.cluster, entry.job, scheduler_of(entry.job), id=entry.id)
        job.replaced_by = next((run.job.id for run in runs if run.job.in_totals), None)
        job.samples_from = None if job.replaced_by else 0
        _add_profiles(job, entry.facts)
        runs.insert(0, Run(entry, job, [], context=len(entry.facts)))
    return runs


def _add_profiles(job: Job, files: list[Fact]) -> None:
    """Each fact is a file in a user's folder. If two users have files of one job, it is neither's."""
    if not files:
        return
    users = {file.user for file in files}
    job.user = users.pop() if len(users) == 1 else None
    job.nodes = ",".join(sorted({file.nodes or "" for file in files}))[:MAX_TEXT_LENGTH]
    job.started_at, job.seen_at = min(f.started_at or 0 for f in files), max(f.seen_at or 0 for f in files)
    counts, sums = zip(*((file.profile_checksum or "0:0").split(":") for file in files), strict=True)
    job.profile_checksum = checksum(sum(map(int, counts)), sum(map(float, sums)))


def _run(entry: Entry) -> Run:
    job = merged(entry.facts, entry.missed_at)
    job.id, job.in_totals = entry.id, entry.epoch == NO_EPOCH
    return Run(entry, job, entry.facts)


def _of_slurm(entries: Sequence[Entry]) -> list[Run]:
    runs = [_run(entry) for entry in entries if entry.facts]
    if len(runs) > 1:
        for run in runs:
            if run.job.submitted_at is None and (fuller := _same_run(run, runs)):
                _join(run, fuller)
    kept = [run for run in runs if run.job.in_totals]
    earlier: Job | None = None
    for run in kept:
        # Older releases of sacct do not count restarts. The first run's predecessor may have been forgotten.
        if run.job.run is None and earlier is None:
            run.job.run = run.context = run.entry.number
        elif run.job.run is None and earlier is not None:
            run.job.run = run.context = min(earlier.run or 0, 2**31) + 1 if is_same_job(earlier, run.job) else 0
        earlier = run.job
    for one, other in pairwise(kept):
        one.job.has_later_run = is_same_job(one.job, other.job)
        one.context += one.job.has_later_run
    _share_out_time(kept)
    return runs


def _same_run(run: Run, runs: list[Run]) -> Run | None:
    """Saved output may lack the submit time. Its run is then the one with the same start, or the one that waited."""
    start = run.job.started_at
    others = [o for o in runs if o is not run and o.job.in_totals and has_same_owner(o.job, run.job)]
    if start is None:
        # Without -D, sacct shows a job's last run.
        return others[-1] if others else None
    before = [other for other in others if 0 < other.entry.at <= start and other.job.submitted_at]
    same_start = [other for other in before if other.job.started_at == start]
    return same_start[-1] if same_start else before[-1] if before and before[-1].job.started_at is None else None


def _join(poorer: Run, fuller: Run) -> None:
    fuller.facts = fuller.facts + poorer.facts
    fuller.job = merged(fuller.facts, max(fuller.entry.missed_at, poorer.entry.missed_at))
    fuller.job.id, fuller.job.in_totals = fuller.entry.id, True
    poorer.job.in_totals, poorer.job.replaced_by = False, fuller.entry.id


def _of_condor(entries: Sequence[Entry]) -> list[Run]:
    runs: list[Run] = []
    for at, own in groupby(entries, key=lambda entry: entry.at):
        others = list(own)
        # An epoch can come before anything else of its job.
        whole = others.pop(0) if others[0].epoch == NO_EPOCH else Entry(others[0].cluster, others[0].job, at, NO_EPOCH)
        epochs = [_run(entry) for entry in others if entry.facts]
        if not (whole.facts or epochs):
            continue
        run = _run(whole) if whole.facts else Run(whole, structs.replace(epochs[-1].job, run=None), [])
        # The queue tells of a run that has no epoch yet.
        is_next_run = run.job.source == "queue" and all(
            (epoch.job.started_at or 0) < (run.job.started_at or 0) for epoch in epochs
        )
        if epochs and run.job.source != "history":
            # More than the running run loses when its own epoch comes, and it no longer has a neighbour.
            run.context = 4 * len(epochs)
            if run.job.status != "running" and not is_next_run:
                run.job = _over_epochs(run.job, [epoch.job for epoch in epochs])
        run.job.id, run.job.in_totals = whole.id, True
        run.job.run_times = _run_times(run.job, [epoch.job for epoch in epochs])
        if run.job.source == "history":
            run.context = len(run.job.run_times)
        _share_out_time([*epochs, run] if is_next_run else epochs)
        runs += [run, *epochs]
    jobs = [run for run in runs if run.job.in_totals]
    _share_out_time(jobs)
    for job in (run.job for run in jobs):
        # The queue gives the latest start, and the samples of the runs before it are the job's too.
        if job.first_started_at and job.samples_from == _minute(job.started_at or 0):
            job.samples_from = min(job.samples_from or 0, _minute(job.first_started_at))
        job.in_totals = job.universe != ROUTED
    return runs


def _run_times(job: Job, epochs: list[Job]) -> tuple[int, ...]:
    """When the job held its hours, if it did not from its first start to its end, and the epochs tell of them all."""
    if not (0 < len(epochs) <= MAX_PLACED_RUNS and job.wall_seconds):
        return ()
    times = [(e.started_at, e.ended_at) for e in epochs if e.started_at and e.ended_at and e.started_at < e.ended_at]
    if job.status == "running" and job.started_at and times and times[-1][1] <= job.started_at < (job.seen_at or 0):
        times.append((job.started_at, job.seen_at or 0))
    held = sum(end - start for start, end in times)
    if not held or abs(held - job.wall_seconds) > MINUTE + job.wall_seconds / 20:
        return ()
    is_unbroken = len(times) == 1 and (job.ended_at or 0) - times[0][1] <= MINUTE
    return () if is_unbroken else tuple(chain.from_iterable(times))


def _over_epochs(job: Job, epochs: list[Job]) -> Job:
    """For a job that has no record in the history. Its epochs can be newer than the queue's record, or be too few."""

    def known(name: str) -> list[float]:
        return [value for epoch in epochs if (value := getattr(epoch, name)) is not None]

    whole = structs.replace(epochs[-1], run=None, started_at=epochs[0].started_at)
    whole.status, whole.source, whole.seen_at = job.status, job.source, job.seen_at
    whole.hold_code, whole.hold_reason, whole.held_at = job.hold_code, job.hold_reason, job.held_at
    whole.queue_wait_seconds, whole.pending_reason = job.queue_wait_seconds, job.pending_reason
    whole.peak_memory_bytes = max(known("peak_memory_bytes"), default=None)
    has_more = job.source == "queue" and (job.wall_seconds or 0) > sum(known("wall_seconds")) + MINUTE
    for name in ("wall_seconds", "cpu_seconds", "gpu_seconds", "badput_seconds"):
        is_whole = len(values := known(name)) == len(epochs)
        setattr(whole, name, getattr(job, name) if has_more else sum(values) if is_whole else None)
    if has_more:
        whole.started_at = min(filter(None, (whole.started_at, job.first_started_at, job.started_at)), default=None)
    whole.cpu_is_partial = job.cpu_is_partial if has_more else any(epoch.cpu_is_partial for epoch in epochs)
    whole.first_started_at = None
    return whole


def _share_out_time(runs: list[Run]) -> None:
    """Give each run the minutes in which it ran. Ids come round again, so even an only run gets no others."""
    started = [run for run in runs if run.job.started_at]
    for run in started:
        job = run.job
        end = job.ended_at or (job.seen_at if job.status == UNKNOWN else None)
        if end is None and job.source == "accounting" and any(fact.wall_seconds for fact in run.facts):
            # Saved output may have the elapsed time and no end.
            end = min((job.started_at or 0) + int(job.wall_seconds or 0), MAX_TIME)
        job.samples_from = _minute(job.started_at or 0)
        job.samples_until = None if end is None else _minute(end) + MINUTE
    for one, other in pairwise(started):
        earlier, later = one.job, other.job
        edge = _minute(later.started_at or 0)
        # The earlier run's end can take one off the later run's number, and so counts two.
        one.context, other.context = one.context + 1, other.context + 1 + 2 * (earlier.ended_at is not None)
        if earlier.samples_until is not None and earlier.samples_until <= edge:
            continue
        if is_same_job(earlier, later):
            earlier.samples_until = edge + MINUTE
            earlier.shared_minutes += (edge,)
            later.shared_minutes += (edge,)
        else:
            # A minute of two jobs holds a mix of their samples, and so is neither's.
            earlier.samples_until, later.samples_from = edge, edge + MINUTE


def _minute(moment: int) -> int:
    return moment // MINUTE * MINUTE
