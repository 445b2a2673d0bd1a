"""One job's report: the scheduler's record, its samples and its GPU kernels on one timeline, and advice."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from batchscope.processors.jobs.figures import shortfall
from batchscope.query import access
from batchscope.query.gpu import workloads
from batchscope.query.jobs import advice, devices, reasons, sizing
from batchscope.query.jobs import runs as job_runs
from batchscope.query.jobs import samples as job_samples
from batchscope.query.jobs.advice import SHORTEST_SECONDS, Advice, Evidence, memory
from batchscope.query.jobs.advice.gpu import profile_covers
from batchscope.query.jobs.devices import GpuUse
from batchscope.query.jobs.runs import SeveralJobs, UnknownJob
from batchscope.query.jobs.samples import GpuProfile, Kernels, Minutes, Samples, Task, Window
from batchscope.query.jobs.sizing import Sizing, members
from batchscope.query.times import iso
from batchscope.query.units import human
from batchscope.query.viewer import Viewer
from batchscope.schemas.documents import Between, Store
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.job import ROUTED, SCHEDULERS, Job, nodes_of
from batchscope.schemas.slurm_jobs import ONLY_AFTER_A_RUN
from batchscope.schemas.statistics import MINUTE

__all__ = ["Report", "SeveralJobs", "Track", "UnknownJob", "report"]

MOST_GPU_TRACKS = 16
ENERGY_LEAVES_OUT = "The agent's figure for energy leaves out fans, disks, the network, power supplies and cooling."
_MEASURED = {"cpu_seconds": "CPU time", "peak_memory_bytes": "peak memory", "gpu_seconds": "GPU use"}
_HOURLY = "Its minutes are no longer kept, so the timeline has hourly means, and the advice rests on its record."
_LAGS = "HTCondor updates a running job's CPU time only now and then, so its CPU use is not known without samples."
_LOSES = "Slurm may have lost some of its CPU time, as it does when a step is killed, so it is not judged by that."


class Track(Struct):
    """One quantity over the run. A minute with no sample is absent."""

    name: str
    title: str
    unit: str
    minutes: dict[int, float]
    requested: float | None = None
    # Of the whole nodes, whatever else ran on them.
    whole_nodes: bool = False
    # What each value covers. It is an hour for a run whose minutes have been dropped.
    period: int = MINUTE


class Report(Struct, kw_only=True):
    # The job as a whole: its latest record.
    job: Job
    has_record: bool
    # Each run that is known, the first one first, if there are several.
    runs: list[Job] = []
    # The run that the rest describes. The fields named in `from_samples` are not the scheduler's.
    run: Job
    from_samples: list[str] = []
    # The timeline's edges, on whole minutes. None if there are no tracks.
    start: int | None = None
    end: int | None = None
    tracks: list[Track] = []
    tasks: list[Task] = []
    gpu_profiles: list[GpuProfile] = []
    advice: list[Advice] = []
    # What is missing, and what follows from that.
    notes: list[str] = []
    # Why the job waits, or why the run ended as it did.
    why: str | None = None
    # All the parts of a heterogeneous job.
    parts: list[Job] = []
    # If the id is that of a whole array, cluster or DAG.
    sizing: Sizing | None = None
    # Each of the run's GPUs, from the host agent.
    gpus: list[GpuUse] = []
    # Of the run's energy, where the site has set its grid's intensity.
    co2_grams: float | None = None


def report(
    store: Store,
    viewer: Viewer,
    job: str,
    cluster: str | None = None,
    run: int | None = None,
    submitted: float | None = None,
    grams_per_kwh: float | None = None,
) -> Report:
    """Of the last job with this id and its latest run, unless others are named.

    Raises UnknownJob, also for another person's job, or SeveralJobs.
    """
    found, whole = _look_up(store, viewer, job.strip(), cluster, submitted)
    shown = job_runs.choose(found, run)
    runs = found.runs if len(found.runs) > 1 else []
    window = job_samples.finest(store, shown.cluster, shown.job, job_runs.window(shown))
    samples = job_samples.of_tasks(store, shown.cluster, shown.job, window)
    if not access.sees_samples_read(store, viewer, shown):
        return _without_samples(access.shown(viewer, shown))
    # A profile can name any node and any id, so it opens neither the nodes' figures nor a GPU workload.
    sees_more = found.has_record or viewer.is_admin
    nodes = nodes_of(shown)
    all_versions = _workloads(store, shown, window if runs or found.namesakes else Window(Between()))
    all_versions = all_versions if sees_more else []
    versions = [version for version in all_versions if access.sees_team(viewer, version.team)]
    kernels = job_samples.kernel_time(store, versions, window)

    gpus = devices.of(store, shown, window) if sees_more else devices.Devices([], {}, [])

    tracks = list(_own_tracks(shown, samples, kernels))
    drawn = {use.title for use in sorted(gpus.uses, key=lambda use: use.busy or 0)[:MOST_GPU_TRACKS]}
    tracks += [Track("gpu_device", title, "percent", own) for title, own in gpus.minutes.items() if title in drawn]
    if sees_more and not samples.cores and (node_cpu := job_samples.node_cpu(store, shown.cluster, shown.job, window)):
        tracks.append(Track("node_cpu", "Node CPU", "percent", node_cpu, whole_nodes=True))
    is_hourly = window.period > MINUTE
    sampled = [at + edge for track in tracks for at in track.minutes for edge in {0, window.period - MINUTE}]
    start, end = _edges(shown, [] if is_hourly and shown.started_at else sampled)
    if sees_more and start is not None:
        # Without edges of its own, a job would be shown with all that its nodes ever drew.
        during = window._replace(span=Between(start, end))
        if power := job_samples.node_power(store, shown.cluster, samples.instances or nodes, during):
            tracks.append(Track("node_power", "Node power", "watts", power, whole_nodes=True))

    for track in tracks:
        track.period = MINUTE if track.name == "gpu_kernels" else window.period

    gap = _HOURLY if is_hourly else _gap(shown, samples)
    from_samples = list(shown.from_samples)
    node_count = shown.node_count or (1 if shown.scheduler == "htcondor" else len(nodes) or None)
    is_withheld = len(versions) < len(all_versions)
    whole_kernels = None if is_withheld else kernels
    evidence = Evidence(shown, found.job, runs, node_count, None if gap else samples, whole_kernels, gpus.uses)
    advised = advice.advise(evidence)
    notes = [*_record_notes(found, shown), *([gap] if gap and _has_run(shown) else [])]
    if memory.may_be_cache(shown) and not any(each.kind == "memory_exhausted" for each in advised):
        notes.append("Its peak is near its limit, but a peak can include the page cache, and it did complete.")
    if samples.memory and not samples.tasks:
        notes.append("It has too many tasks and minutes to go through one by one, so only its totals are shown.")
    if window.is_cut and tracks:
        notes.append(f"{'An hour' if is_hourly else 'A minute'} that this run shares with another is left out.")
    if is_withheld:
        notes.append("A GPU profile of it belongs to a team that you are not in, and is left out.")
    else:
        notes += _gpu_notes(shown, samples, kernels, versions, is_measured=bool(gpus.uses or gpus.doubts))
    notes += _device_notes(shown, gpus)
    joules = shown.energy_joules
    return Report(
        job=found.job,
        has_record=found.has_record,
        runs=runs,
        run=shown,
        from_samples=from_samples,
        start=start if tracks else None,
        end=end if tracks else None,
        tracks=tracks,
        tasks=samples.tasks,
        gpu_profiles=[job_samples.gpu_profile(store, version) for version in versions],
        advice=advised,
        notes=notes,
        why=reasons.why(found.job if found.job.pending_reason and run is None else shown),
        parts=job_runs.parts(store, viewer, shown),
        sizing=whole and sizing.of(whole),
        gpus=gpus.uses,
        co2_grams=None if joules is None or grams_per_kwh is None else joules / 3.6e6 * grams_per_kwh,
    )


def _look_up(
    store: Store, viewer: Viewer, typed: str, cluster: str | None, submitted: float | None
) -> tuple[job_runs.Found, members.Whole | None]:
    """An id that is only a whole's, as an HTCondor cluster's is, stands for its first member."""
    try:
        found = job_runs.look_up(store, viewer, typed, cluster, submitted)
    except UnknownJob:
        is_whole = re.fullmatch(r"\d{1,20}(@.+)?", typed) and typed.isprintable()
        if not (wholes := members.wholes(store, viewer, typed, cluster, submitted) if is_whole else []):
            raise
        if len(wholes) > 1:
            raise SeveralJobs(typed, [whole.members[0] for whole in wholes]) from None
        first = wholes[0].members[0]
        return job_runs.look_up(store, viewer, first.job, first.cluster, job_runs.time_of(first)), wholes[0]
    job = found.job
    if typed != job.array_job and job.universe != "scheduler":
        return found, None
    # A report must not fail for the size of its array.
    with suppress(WrongUsage):
        for whole in members.wholes(store, viewer, job.array_job or "", job.cluster, submitted):
            if whole.form == ("array" if job.scheduler == "slurm" else "dag") and whole.members[0].user == job.user:
                return found, whole
    return found, None


def _without_samples(job: Job) -> Report:
    note = "Not all of its samples are from the profiles in your folder. They are shown once Slurm's record is loaded."
    return Report(job=job, has_record=False, run=job, notes=[note])


def _workloads(store: Store, run: Job, window: Window) -> list[workloads.Version]:
    """The newest version of each. A profile that is imported again must not count twice."""
    ids = list({run.job, run.label})
    return workloads.latest_versions(store, {"cluster": run.cluster, "job": ids, "started_at": window.span})


def _own_tracks(run: Job, samples: Samples, kernels: Kernels) -> Iterator[Track]:
    gpus = run.gpus or None
    tracks = (
        Track("cpu", "CPU", "cores", samples.cores, run.cores),
        Track("memory", "Memory", "bytes", samples.memory, run.memory_limit),
        Track("read", "Read", "bytes per second", samples.read),
        Track("write", "Written", "bytes per second", samples.written),
        Track("gpu", "GPU use", "GPUs", _divided(samples.gpu_percent, 100), gpus),
        Track("gpu_kernels", "GPU kernels", "GPUs", _divided(kernels.seconds, MINUTE), gpus),
    )
    return (track for track in tracks if track.minutes)


def _divided(minutes: Minutes, divisor: float) -> Minutes:
    return {minute: value / divisor for minute, value in minutes.items()}


def _edges(run: Job, sampled: Sequence[int]) -> tuple[int | None, int | None]:
    moments = list(sampled)
    if run.started_at:
        start = run.first_started_at or run.started_at
        moments += [start, (run.ended_at or max(start + math.ceil(run.wall_seconds or 0), run.started_at + 1)) - 1]
    if not moments:
        return None, None
    return min(moments) // MINUTE * MINUTE, max(moments) // MINUTE * MINUTE + MINUTE


def _gap(run: Job, samples: Samples) -> str | None:
    """Why the samples cannot speak for the whole run, if they cannot."""
    if not samples.cores:
        source = "Slurm's profiles or the host agent" if run.scheduler == "slurm" else "the host agent"
        return f"There are no samples of its CPU use, so this is from the scheduler's record. They come from {source}."
    cause = shortfall(run, len(samples.cores), len(samples.instances), samples.cpu_seconds or 0)
    return cause and f"{cause}, so no advice or total rests on them."


def _has_run(run: Job) -> bool:
    """sacct's default columns have no times, so the state may be all that tells."""
    has_figures = run.started_at or run.wall_seconds or run.cpu_seconds or run.peak_memory_bytes or run.failed_step
    return bool(has_figures) or run.status in ("running", *ONLY_AFTER_A_RUN)


def _record_notes(found: job_runs.Found, run: Job) -> Iterator[str]:
    if not found.has_record:
        source = (
            "--slurm-jobs or from saved sacct output" if run.scheduler == "slurm" else "--pool or from a history file"
        )
        unknown = "request is" if run.user else "owner and its request are"
        yield (
            f"There is no record of it from {SCHEDULERS[run.scheduler]}, so its {unknown} not known. "
            f"`batchscope run` loads records with {source}; give it the same --cluster."
        )
        return
    if found.namesakes:
        times = ", ".join(iso(job_runs.time_of(other)) for other in found.namesakes[-3:])
        yield f"Its id was also that of another job, submitted at {times}. Name that time with --submitted to see it."
    if not _has_run(run):
        yield "It has not run, so there is no use to report."
        return
    if run.universe == ROUTED:
        yield "It only mirrors the job that the job router made of it, so it holds nothing and is in no total."
    elif run.scheduler == "htcondor" and run.cores is None:
        yield "It runs on the access point and holds no slot, so it has no core-hours."
    if names := " and ".join(_MEASURED[name] for name in run.from_samples if name in _MEASURED):
        yield f"The figures for {names} are from the samples, which miss what happens after the last one."
    if run.status == "running":
        over = ", over all its runs" if run.first_started_at else ""
        yield f"It was still running when last seen, so the figures are for the time so far{over}."
    if run.cpu_is_partial and run.cores:
        yield _LAGS if run.scheduler == "htcondor" else _LOSES
    if run.missing_columns and None in (run.cpu_efficiency, run.memory_efficiency):
        yield f"Figures are missing, since the listing lacks {', '.join(run.missing_columns)}. Add that to sacct -o."
    if run.peak_memory_high_bytes and run.peak_memory_bytes:
        yield f"Its peak memory may have been as high as {human(run.peak_memory_high_bytes, 'bytes')}."
    if run.wall_seconds is not None and run.wall_seconds < SHORTEST_SECONDS:
        yield f"It ran for under {SHORTEST_SECONDS // MINUTE} minutes, which is too short to judge its request by."


def _device_notes(run: Job, gpus: devices.Devices) -> Iterator[str]:
    if run.gpu_efficiency is None or not gpus.uses:
        yield from (f"Its GPU use is not known. {doubt}" for doubt in gpus.doubts)
    if run.gpus and gpus.uses and run.gpu_efficiency is None and not gpus.doubts:
        found = f"The agent found {len(gpus.uses)} GPUs for it, and it was given {run.gpus:g}"
        cause = found if len(gpus.uses) != run.gpus else "The samples of its GPUs cover too little of the run"
        yield f"{cause}, so no figure rests on them."
    if len(gpus.minutes) > MOST_GPU_TRACKS:
        yield f"The timeline has the {MOST_GPU_TRACKS} idlest of its GPUs."
    if run.energy_joules is not None:
        of_slurm = "Its energy is Slurm's count for its whole nodes. That leaves out cooling, and perhaps the GPUs."
        yield of_slurm if run.energy_joules == run.node_energy_joules else ENERGY_LEAVES_OUT


def _gpu_notes(
    run: Job, samples: Samples, kernels: Kernels, versions: Sequence[workloads.Version], *, is_measured: bool
) -> Iterator[str]:
    if not versions:
        if run.gpus and _has_run(run) and not (is_measured or samples.gpu_percent) and run.gpu_efficiency is None:
            yield "Nothing measured its GPU use. The host agent does, and a ROCm profile with --job gives its kernels."
        return
    if not kernels.seconds:
        yield "The GPU profile's times lie outside the run, so its kernels are not on the timeline."
    elif run.wall_seconds and not profile_covers(kernels, run.wall_seconds):
        yield "GPU kernels were profiled in only part of the run. The GPU may have been busy in the rest."
    if any(version.clock == "file_time" or version.clock.endswith("as_utc") for version in versions):
        yield "The GPU profile does not say exactly when it was taken, so its place on the timeline is an estimate."
