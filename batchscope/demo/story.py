"""Who submits what, and when and where it runs."""

from dataclasses import replace

import numpy as np

from batchscope.demo.model import GIB, METERED, NODES, NOW, Day, Ending, Hold, Job, Node, Run
from batchscope.schemas.arrays import Floats

SEED = 6
FIRST_NUMBERS = {"htcondor": 7001, "slurm": 5001}
TRAINING = "train-model"
# Jobs that wait now are given a start too, so that they wait for a reason.
PLANNED_MINUTES = 4 * NOW

_NO_INPUT = Hold(13, "Transfer input files failure: reading from file reads.fastq: (errno 2) No such file or directory")
_NO_PROGRAM = Hold(6, "Failed to execute 'plot.py': (errno=13: 'Permission denied')")
_BY_USER = Hold(1, "via condor_hold (by user ben)")

# Each shows one thing. The positional values are the minute of submission, the minutes of work, CPUs and memory.
FEATURED = (
    Job("slurm", "chen", "assemble-genome", 930, 420, 32, 96 * GIB, busy=(0.06,), peak_memory=0.11),
    Job("slurm", "dara", "fold-proteins", 700, 150, 8, 110 * GIB, peak_memory=0.05),
    Job("slurm", "ana", "lattice-large", 1010, 120, 16, 32 * GIB, busy=(0.96,) * 4, peak_memory=0.98),
    Job("slurm", "ben", "mesh-solver", 1130, 180, 16, 32 * GIB, nodes=2, busy=(0.98, 0.5, 0.42, 0.4)),
    Job("slurm", "farah", "tune-embeddings", 1090, 240, 8, 48 * GIB, gpus=2, gpu_busy=0.02),
    Job("slurm", "ana", "climate-ensemble", 420, 140, 16, 48 * GIB, busy=(0.95,) * 2, lost_runs=(110,)),
    Job("slurm", "ben", "lattice-tuned", 1220, 120, 16, 48 * GIB, nodes=2, busy=(0.98,) * 4, peak_memory=0.78),
    Job("slurm", "dara", "merge-variants", 1250, 50, 4, 16 * GIB, ending="out_of_memory"),
    Job("slurm", "chen", "unprofiled-blast", 1180, 90, 8, 32 * GIB, busy=(0.35,), sampled=False),
    Job("slurm", "emil", TRAINING, 840, 40, 8, 64 * GIB, gpus=1),
    Job("slurm", "emil", TRAINING, 1370, 52, 8, 64 * GIB, gpus=1),
    Job("htcondor", "dara", "align-reads", 1150, 230, 8, 32 * GIB, busy=(0.13,), peak_memory=0.15),
    Job("htcondor", "ben", "fit-spectra", 820, 100, 4, 8 * GIB, lost_runs=(80, 55)),
    Job("htcondor", "chen", "index-genome", 1040, 45, 2, 4 * GIB, ending="out_of_memory"),
    Job("htcondor", "ana", "merge-events", 1290, 30, 1, 2 * GIB, ending="out_of_memory"),
    Job("htcondor", "chen", "trim-reads", 380, 30, 1, 2 * GIB, hold=_NO_INPUT),
    Job("htcondor", "chen", "trim-reads", 381, 30, 1, 2 * GIB, hold=_NO_INPUT),
    Job("htcondor", "farah", "plot", 1210, 10, 1, 2 * GIB, hold=_NO_PROGRAM),
    Job("htcondor", "ben", "scan-masses", 900, 60, 4, 8 * GIB, hold=_BY_USER),
)
# Everyday work, with how many of each come in a day.
ROUTINE = (
    (Job("htcondor", "ana", "simulate-events", 0, 130, 8, 16 * GIB), 34),
    (Job("htcondor", "ben", "reconstruct", 0, 100, 4, 12 * GIB, busy=(0.86,)), 30),
    (Job("htcondor", "chen", "call-variants", 0, 80, 4, 16 * GIB, busy=(0.74,), peak_memory=0.6), 22),
    (Job("htcondor", "dara", "count-kmers", 0, 60, 2, 8 * GIB, busy=(0.8,)), 16),
    (Job("htcondor", "farah", "prepare-images", 0, 70, 8, 16 * GIB, busy=(0.78,)), 14),
    (Job("slurm", "ana", "lattice", 0, 150, 32, 64 * GIB, busy=(0.95,) * 2), 11),
    (Job("slurm", "dara", "dock-ligands", 0, 110, 16, 32 * GIB, busy=(0.85,)), 14),
    (Job("slurm", "emil", "finetune", 0, 140, 8, 64 * GIB, gpus=1, busy=(0.8,)), 10),
    (Job("slurm", "farah", "evaluate", 0, 70, 8, 32 * GIB, gpus=1, busy=(0.8,), gpu_busy=0.7), 8),
)
FAILING_SHARE = 0.06
ON_THE_METERED_NODE = (
    Job("slurm", "emil", "train-on-four", 1180, 200, 16, 96 * GIB, gpus=4, used_gpus=1, gpu_busy=0.92),
    Job("slurm", "farah", "embed-queries", 1000, 90, 8, 32 * GIB, gpus=1, gpu_busy=0.2, gpu_memory=0.08),
)
# It asks for far too much, and most of it still waits.
ARRAY = Job("slurm", "ben", "scan-couplings", 1235, 14, 4, 16 * GIB, busy=(0.23,), peak_memory=0.11, sampled=False)
ARRAY_ELEMENTS, ARRAY_AT_ONCE, ARRAY_TIME_LIMIT = 400, 3, "8:00:00"


def day(ending_at: int) -> Day:
    """The same day whenever it ends, with the present in the busy afternoon."""
    random = np.random.default_rng(SEED)
    routine = [job for pattern, count in ROUTINE for job in _routine(pattern, count, random)]
    # The featured jobs are placed first, so that they run when they are meant to.
    jobs = [replace(job, runs=[]) for job in (*FEATURED, *sorted(routine, key=lambda job: job.submitted))]
    free = {node: np.tile(np.array([node.cpus, node.memory, node.gpus], float), (PLANNED_MINUTES, 1)) for node in NODES}
    metered = {METERED: free.pop(METERED)}
    for job in jobs:
        if not job.hold:
            _schedule(job, free, random)
    jobs.sort(key=lambda job: job.submitted)
    made = Day(ending_at - ending_at % 60 - 60 * NOW, jobs)
    for number, job in enumerate(made.jobs_of("htcondor"), FIRST_NUMBERS["htcondor"]):
        job.number = number
    for number, job in enumerate(made.jobs_of("slurm"), FIRST_NUMBERS["slurm"]):
        job.number = number
    # Last, so that they change no other job.
    jobs += _array(FIRST_NUMBERS["slurm"] + len(made.jobs_of("slurm")), free, random)
    for number, pattern in enumerate(ON_THE_METERED_NODE, max(job.number for job in made.jobs_of("slurm")) + 2):
        jobs.append(replace(pattern, number=number, runs=[]))
        _schedule(jobs[-1], metered, random)
    return made


def _array(number: int, free: dict[Node, Floats], random: np.random.Generator) -> list[Job]:
    """The elements that have started by now, and then one job for all that wait."""
    elements: list[Job] = []
    lanes = [ARRAY.submitted] * ARRAY_AT_ONCE
    while True:
        index, lane = len(elements), lanes.index(min(lanes))
        peak = ARRAY.peak_memory * (1.9 if index == 11 else random.uniform(0.85, 1.15))
        minutes = round(ARRAY.minutes * random.uniform(0.85, 1.2))
        job = replace(ARRAY, submitted=lanes[lane], minutes=minutes, peak_memory=peak, runs=[], element=(number, index))
        _schedule(job, free, random)
        job.submitted, job.number, lanes[lane] = ARRAY.submitted, number + 1 + index, job.runs[0].end
        if job.runs[0].start > NOW:
            return [*elements, replace(job, number=number, runs=[])]
        elements.append(job)


def _routine(pattern: Job, count: int, random: np.random.Generator) -> list[Job]:
    # Quietest in the night, ten hours into the day.
    rhythm = 1.25 - np.cos(2 * np.pi * (np.arange(NOW) - 600) / NOW)
    # One in each equal share of the rhythm, as pure chance would hide it among so few.
    minutes = np.searchsorted(rhythm.cumsum() / rhythm.sum(), (np.arange(count) + random.random(count)) / count)
    return [
        replace(
            pattern,
            submitted=minute,
            minutes=round(pattern.minutes * random.uniform(0.6, 1.5)),
            peak_memory=pattern.peak_memory * random.uniform(0.9, 1.15),
            ending="failed" if random.random() < FAILING_SHARE else "completed",
        )
        for minute in [0, *minutes[1:].tolist()]
    ]


def _schedule(job: Job, free: dict[Node, Floats], random: np.random.Generator) -> None:
    """Each run takes the first nodes that have room for all of it."""
    request = np.array([job.cpus, job.memory, job.gpus])
    suitable = [node for node in free if node.scheduler == job.scheduler and bool(node.gpus) == bool(job.gpus)]
    attempts: list[tuple[int, Ending]] = [(minutes, "evicted") for minutes in job.lost_runs]
    start = job.submitted
    for minutes, ending in [*attempts, (job.minutes, job.ending)]:
        start += int(random.integers(1, 7))
        while len(roomy := [n for n in suitable if (free[n][start : start + minutes] >= request).all()]) < job.nodes:
            start += 5
        nodes = tuple(roomy[: job.nodes])
        for node in nodes:
            free[node][start : start + minutes] -= request
        job.runs.append(Run(start, start + minutes, nodes, ending, *_usage(job, minutes, ending, random)))
        start += minutes


def _usage(job: Job, minutes: int, ending: Ending, random: np.random.Generator) -> tuple[Floats, Floats]:
    busy = np.array(job.busy * job.nodes)[:, None]
    minute = np.arange(minutes)
    # A task waits while it reads its input and while it writes a checkpoint.
    waiting = np.where(minute < 2, 0.5, 1) * np.where(minute % 15 == 14, 0.85, 1)
    shares = np.minimum(busy * waiting * random.normal(1, 0.025, (len(busy), minutes)), 1)
    if ending == "out_of_memory":
        growth = np.linspace(0.2, 1, minutes)
    else:
        growth = job.peak_memory * (1 - 0.7 * np.exp(-minute / 6)) * (0.94 + 0.06 * (minute % 15) / 14)
    return shares * job.cpus / len(job.busy), np.tile(growth * job.memory / len(job.busy), (len(busy), 1))
