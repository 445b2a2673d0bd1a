"""One job's report: the scheduler's record, its samples and its GPU kernels on one timeline, and advice."""

import math
from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from batchscope.query.gpu import workloads
from batchscope.query.jobs import advice
from batchscope.query.jobs import runs as job_runs
from batchscope.query.jobs import samples as job_samples
from batchscope.query.jobs.advice import COVERAGE, SHORTEST_SECONDS, Advice, Evidence
from batchscope.query.jobs.listing import SCHEDULERS, JobSummary
from batchscope.query.jobs.runs import SeveralJobs, UnknownJob
from batchscope.query.jobs.samples import GpuProfile, Kernels, Minutes, Samples, Task, Window
from batchscope.query.viewer import Viewer
from batchscope.schemas import usage
from batchscope.schemas.documents import Between, Store
from batchscope.schemas.statistics import MINUTE

__all__ = ["Report", "SeveralJobs", "Track", "UnknownJob", "report"]


class Track(Struct):
    """One quantity over the run. A minute with no sample is absent."""

    name: str
    title: str
    unit: str
    minutes: dict[int, float]
    requested: float | None = None
    # Of the whole nodes, whatever else ran on them.
    whole_nodes: bool = False


class Report(Struct, kw_only=True):
    # The job as a whole: its latest record.
    job: JobSummary
    has_record: bool
    # Each run that is known, the first one first, if there are several.
    runs: list[JobSummary]
    # The run that the rest describes. The fields named in `from_samples` are not the scheduler's.
    run: JobSummary
    from_samples: list[str]
    # The timeline's edges, on whole minutes. None if there are no tracks.
    start: int | None
    end: int | None
    tracks: list[Track]
    tasks: list[Task]
    gpu_profiles: list[GpuProfile]
    advice: list[Advice]
    # What is missing, and what follows from that.
    notes: list[str]


def report(store: Store, viewer: Viewer, job: str, cluster: str | None = None, run: int | None = None) -> Report:
    """Of the latest run, unless one is named. Raises UnknownJob, also for another person's job, or SeveralJobs."""
    found = job_runs.look_up(store, viewer, job.strip(), cluster)
    shown = job_runs.choose(found, run)
    window = job_runs.window(found, shown)
    samples = job_samples.of_tasks(store, shown.cluster, shown.job, window)
    nodes = job_runs.nodes_of(shown)
    all_versions = _workloads(store, shown, window if found.runs else Window(Between()))
    versions = [version for version in all_versions if viewer.is_admin or version.team in viewer.teams]
    kernels = job_samples.kernel_time(store, versions, window)

    tracks = list(_own_tracks(shown, samples, kernels))
    if not samples.cores and (node_cpu := job_samples.node_cpu(store, shown.cluster, shown.job, window)):
        tracks.append(Track("node_cpu", "Node CPU", "percent", node_cpu, whole_nodes=True))
    sampled = [minute for track in tracks for minute in track.minutes]
    if shown.started_at and shown.ended_at is None and shown.status == "running" and samples.memory:
        shown = structs.replace(
            shown, wall_seconds=max(shown.wall_seconds or 0, max(samples.memory) - shown.started_at)
        )
    start, end = _edges(shown, sampled)
    if start is not None:
        # Without edges of its own, a job would be shown with all that its nodes ever drew.
        during = window._replace(span=Between(start, end))
        if power := job_samples.node_power(store, shown.cluster, samples.instances or nodes, during):
            tracks.append(Track("node_power", "Node power", "watts", power, whole_nodes=True))

    gap = _gap(shown, samples, len(nodes))
    shown, from_samples = _with_usage(shown, None if gap else samples)
    node_count = 1 if shown.scheduler == "htcondor" else len(nodes) or None
    is_withheld = len(versions) < len(all_versions)
    whole_kernels = None if is_withheld else kernels
    evidence = Evidence(shown, found.job, found.runs, node_count, None if gap else samples, whole_kernels)
    notes = [*_record_notes(found, shown, from_samples), *([gap] if gap and _has_run(shown) else [])]
    if samples.memory and not samples.tasks:
        notes.append("It has too many tasks and minutes to go through one by one, so only its totals are shown.")
    if window.shared and tracks:
        notes.append("A minute that this run shares with another is left out.")
    if is_withheld:
        notes.append("A GPU profile of it belongs to a team that you are not in, and is left out.")
    else:
        notes += _gpu_notes(shown, samples, kernels, versions)
    return Report(
        job=found.job,
        has_record=found.has_record,
        runs=found.runs,
        run=shown,
        from_samples=from_samples,
        start=start if tracks else None,
        end=end if tracks else None,
        tracks=tracks,
        tasks=samples.tasks,
        gpu_profiles=[job_samples.gpu_profile(store, version) for version in versions],
        advice=advice.advise(evidence),
        notes=notes,
    )


def _workloads(store: Store, run: JobSummary, window: Window) -> list[workloads.Version]:
    """The newest version of each. A profile that is imported again must not count twice."""
    ids = list({run.job, run.label})
    return workloads.latest_versions(store, {"cluster": run.cluster, "job": ids, "started_at": window.span})


def _own_tracks(run: JobSummary, samples: Samples, kernels: Kernels) -> Iterator[Track]:
    gpus = run.request_gpus or None
    tracks = (
        Track("cpu", "CPU", "cores", samples.cores, run.request_cpus),
        Track("memory", "Memory", "bytes", samples.memory, run.request_memory_bytes),
        Track("read", "Read", "bytes per second", samples.read),
        Track("write", "Written", "bytes per second", samples.written),
        Track("gpu", "GPU use", "GPUs", _divided(samples.gpu_percent, 100), gpus),
        Track("gpu_kernels", "GPU kernels", "GPUs", _divided(kernels.seconds, MINUTE), gpus),
    )
    return (track for track in tracks if track.minutes)


def _divided(minutes: Minutes, divisor: float) -> Minutes:
    return {minute: value / divisor for minute, value in minutes.items()}


def _edges(run: JobSummary, sampled: Sequence[int]) -> tuple[int | None, int | None]:
    moments = list(sampled)
    if run.started_at:
        moments += [run.started_at, (run.ended_at or run.started_at + math.ceil(run.wall_seconds or 0)) - 1]
    if not moments:
        return None, None
    return min(moments) // MINUTE * MINUTE, max(moments) // MINUTE * MINUTE + MINUTE


def _gap(run: JobSummary, samples: Samples, node_count: int) -> str | None:
    """Why the samples cannot speak for the whole run, if they cannot."""
    if not samples.cores:
        source = "Slurm's profiles or the host agent" if run.scheduler == "slurm" else "the host agent"
        return f"There are no samples of its CPU use, so this is from the scheduler's record. They come from {source}."
    unused = "so no advice or total rests on them"
    if run.wall_seconds and (share := len(samples.cores) * MINUTE / run.wall_seconds) < COVERAGE:
        return f"Samples cover only {share:.0%} of the run, {unused}."
    if len(samples.instances) < node_count:
        return f"Only {len(samples.instances)} of its {node_count} nodes have samples, {unused}."
    missed = (run.cpu_seconds or 0) - (samples.cpu_seconds or 0)
    if run.cpu_seconds and missed > max((1 - COVERAGE) * run.cpu_seconds, MINUTE):
        return f"Samples hold only {1 - missed / run.cpu_seconds:.0%} of the CPU time in the record, {unused}."
    return None


def _with_usage(run: JobSummary, samples: Samples | None) -> tuple[JobSummary, list[str]]:
    """The record of a run that has ended holds. That of one that has not lags behind the samples."""
    measured = {"cpu_seconds": samples.cpu_seconds, "peak_memory_bytes": samples.peak_memory} if samples else {}
    filled = {
        name: value
        for name, value in measured.items()
        if value is not None and (getattr(run, name) is None or (run.ended_at is None and value > getattr(run, name)))
    }
    run = structs.replace(run, **filled)
    if run.ended_at and not filled:
        return run, []
    derived = usage.derive(
        cores=run.request_cpus,
        gpus=run.request_gpus,
        wall_seconds=run.wall_seconds,
        badput_seconds=(run.badput_core_hours or 0) * usage.HOUR / run.request_cpus if run.request_cpus else None,
        cpu_seconds=run.cpu_seconds,
        peak_memory_bytes=run.peak_memory_bytes,
        request_memory_bytes=run.request_memory_bytes,
    )
    derived.pop("badput_core_hours", None)
    return structs.replace(run, **derived), list(filled)


def _has_run(run: JobSummary) -> bool:
    return run.started_at is not None


def _record_notes(found: job_runs.Found, run: JobSummary, from_samples: Sequence[str]) -> Iterator[str]:
    if not found.has_record:
        source = (
            "--slurm-jobs or from saved sacct output" if run.scheduler == "slurm" else "--pool or from a history file"
        )
        yield (
            f"There is no record of it from {SCHEDULERS[run.scheduler]}, so its owner and its request are not known. "
            f"`batchscope run` loads records with {source}; give it the same --cluster."
        )
        return
    if not _has_run(run):
        yield "It has not run, so there is no use to report."
        return
    if from_samples:
        names = " and ".join({"cpu_seconds": "CPU time", "peak_memory_bytes": "peak memory"}[n] for n in from_samples)
        yield f"The figures for {names} are from the samples, which miss what happens after the last one."
    if run.status == "running":
        yield "It was still running when last seen, so the figures are for the time so far."
    if run.wall_seconds is not None and run.wall_seconds < SHORTEST_SECONDS:
        yield f"It ran for under {SHORTEST_SECONDS // MINUTE} minutes, which is too short to judge its request by."


def _gpu_notes(
    run: JobSummary, samples: Samples, kernels: Kernels, versions: Sequence[workloads.Version]
) -> Iterator[str]:
    if not versions:
        if run.request_gpus and _has_run(run) and not samples.gpu_percent:
            yield "Nothing measured its GPU use. For its kernels, import a ROCm profile with --job."
        return
    if not kernels.seconds:
        yield "The GPU profile's times lie outside the run, so its kernels are not on the timeline."
    elif run.wall_seconds and not advice.profile_covers(kernels, run.wall_seconds):
        yield "GPU kernels were profiled in only part of the run. The GPU may have been busy in the rest."
    if any(version.clock == "file_time" or version.clock.endswith("as_utc") for version in versions):
        yield "The GPU profile does not say exactly when it was taken, so its place on the timeline is an estimate."
