"""What squeue and sinfo print at each poll, and sacct at the end of the day."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from batchscope.demo.model import NODES, NOW, Day, Job, Run
from batchscope.demo.story import ARRAY_AT_ONCE, ARRAY_ELEMENTS, ARRAY_TIME_LIMIT
from batchscope.producers.slurm.jobs import counts, listings
from batchscope.runtime.settings import Settings
from batchscope.schemas.stream import Source

SQUEUE = (
    "JOBID|USER|GROUP|ACCOUNT|PARTITION|NAME|STATE|SUBMIT_TIME|START_TIME|NODELIST|TRES_ALLOC|ARRAY_JOB_ID"
    "|ARRAY_TASK_ID|TIME_LIMIT|TASKS|RESTART_COUNT|REASON"
)
SINFO = "NODELIST|STATE|CPUS|CPUS(A/I/O/T)"
SACCT = (
    "JobIDRaw|User|Group|Account|Partition|JobName|State|Submit|Start|NodeList|AllocTRES|End|ElapsedRaw|ExitCode"
    "|JobID|Timelimit|TotalCPU|TRESUsageInTot"
)
# sacct's state and exit code.
ENDINGS = {
    "completed": ("COMPLETED", "0:0"),
    "failed": ("FAILED", "1:0"),
    "out_of_memory": ("OUT_OF_MEMORY", "0:125"),
    "evicted": ("REQUEUED", "0:0"),
}

Row = list[object]


def records(day: Day, folder: Path, settings: Settings) -> Source:
    """As the poller gives them, since saved output does not say when it was printed."""
    jobs = day.jobs_of("slurm")
    earlier: dict[str, list[tuple[str, ...]]] = {SQUEUE: [], SINFO: []}
    for minute in day.polls():
        for header, rows in ((SQUEUE, _queue(day, jobs, minute)), (SINFO, _nodes(jobs, minute))):
            path = _write(folder / "listing.txt", header, rows)
            listing = listings.parse(path.read_bytes(), path)
            yield from listings.records(listing, path, settings.cluster, day.second(minute))
            family, counted = counts.count(listing, earlier[header])
            earlier[header] = [key for key, values in counted.items() if any(values.values())]
            yield from counts.batches(family, counted, settings.cluster, day.second(minute))
    path = _write(folder / "sacct.txt", SACCT, _accounting(day, jobs))
    yield from listings.records(listings.parse(path.read_bytes(), path), path, settings.cluster, day.second(NOW))


def _write(path: Path, header: str, rows: Iterable[Row]) -> Path:
    path.write_text("\n".join([header, *("|".join(map(str, row)) for row in rows), ""]))
    return path


def _queue(day: Day, jobs: list[Job], minute: int) -> Iterator[Row]:
    waiting = [job.element[1] for job in jobs if job.element and not (job.runs and job.runs[0].start <= minute)]
    for job in jobs:
        run = job.run_at(minute)
        # Slurm lists an array's waiting elements as one job.
        if job.submitted <= minute and not job.has_ended(minute) and (run or not (job.element and job.runs)):
            array: Row = ["N/A"] * 4
            if job.element:
                rest = ",".join(map(str, [*waiting[:-1], f"{waiting[-1]}-{ARRAY_ELEMENTS - 1}%{ARRAY_AT_ONCE}"]))
                array = [job.element[0], job.element[1] if run else rest, ARRAY_TIME_LIMIT, 1]
            state, reason = (
                ("RUNNING", "None") if run else ("PENDING", "JobArrayTaskLimit" if job.element else "Resources")
            )
            yield [*_facts(day, job, run, state, minute), *array, len(job.ended_runs(minute)), reason]


def _nodes(jobs: list[Job], minute: int) -> Iterator[Row]:
    running = [(job, run) for job in jobs if (run := job.run_at(minute))]
    for node in (node for node in NODES if node.scheduler == "slurm"):
        taken = sum(job.cpus for job, run in running if node in run.nodes)
        state = "allocated" if taken == node.cpus else "mixed" if taken else "idle"
        yield [node.name, state, node.cpus, f"{taken}/{node.cpus - taken}/0/{node.cpus}"]


def _accounting(day: Day, jobs: list[Job]) -> Iterator[Row]:
    for job in jobs:
        for run in job.ended_runs(NOW):
            state, exit_code = ENDINGS[run.ending]
            minutes, seconds = divmod(round(60 * run.cores.sum()), 60)
            used = f"{minutes // 1440}-{minutes // 60 % 24:02}:{minutes % 60:02}:{seconds:02}"
            row = [*_facts(day, job, run, state, run.start), day.second(run.end), 60 * (run.end - run.start), exit_code]
            shown, limit = ("{}_{}".format(*job.element), ARRAY_TIME_LIMIT) if job.element else (job.id, "")
            yield [*row, shown, limit, used, ""]
            yield [
                f"{job.id}.0",
                *row[1:],
                f"{shown}.0",
                "",
                used,
                f"cpu={used},mem={round(1024 * run.memory.max(axis=1).sum())}K",
            ]


def _facts(day: Day, job: Job, run: Run | None, state: str, minute: int) -> Row:
    resources = f"cpu={job.cpus * job.nodes},mem={job.memory * job.nodes}M,node={job.nodes}"
    return [
        *(job.id, job.user, job.group, job.group, "gpu" if job.gpus else "cpu", job.name, state),
        # Requeueing renews the submit time.
        day.second(job.waiting_since(minute)),
        day.second(run.start) if run else "N/A",
        ",".join(node.name for node in run.nodes) if run else "",
        resources + (f",gres/gpu={job.gpus * job.nodes}" if job.gpus else ""),
    ]
