"""The rows of a table or of scontrol as jobs, steps and nodes."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from batchscope.producers.slurm.jobs import facts
from batchscope.producers.slurm.jobs.facts import Listing
from batchscope.producers.slurm.jobs.spool import Run, Spool
from batchscope.producers.slurm.jobs.steps import AROUND, Step
from batchscope.producers.slurm.jobs.tables import CUT, Row, Rows
from batchscope.schemas.slurm_jobs import SlurmJob

# As Slurm shows an id to its users: 110_1, 110_[2-9%3] or 125+1.
_SHOWN_ID = re.compile(r"(\d{1,10})(?:_(\d{1,10})|_\[(.+)\]|\+(\d{1,10}))")
# Most jobs ask for the same few things.
_resources = lru_cache(maxsize=4096)(facts.tres)


def missing_from(columns: Collection[str]) -> tuple[str, ...]:
    """The columns to add to sacct's, should a job's figure turn out to be unknown."""
    sources = {
        "Submit": ("submit", "start"),
        "AllocTRES": ("alloctres",),
        "Elapsed": ("elapsed", "elapsedraw"),
        "TotalCPU": ("totalcpu",),
        "TRESUsageInTot": ("tresusageintot", "maxrss"),
    }
    return tuple(name for name, enough in sources.items() if not any(column in columns for column in enough))


def fill(listing: Listing, jobs: Spool, rows: Rows, cluster: str, missing: tuple[str, ...] = ()) -> Iterator[None]:
    """Reads a row at each step. `cluster` is that of the rows that name none."""
    for number, row in rows:
        try:
            if isinstance(row, ValueError):
                raise row
            if listing.kind == "nodes":
                _add_node(listing, row, facts.cluster(row.get("cluster")) or cluster)
            else:
                _add_job_or_step(listing, jobs, row, facts.cluster(row.get("cluster")) or cluster, missing)
        except (ValueError, OverflowError, KeyError) as error:
            listing.leave_out(f"line {number}", error)
        yield


def _add_node(listing: Listing, row: Row, cluster: str) -> None:
    name = row["nodelist"]
    if "[" in name or "," in name:
        raise ValueError("it lists several nodes, as sinfo does without -N")
    listing.nodes[cluster, name] = facts.node(name, row["state"].split("+"), facts.size(row["cpus"], 1), row)
    listing.clusters.add(cluster)


def _add_job_or_step(listing: Listing, jobs: Spool, row: Row, cluster: str, missing: tuple[str, ...]) -> None:
    given = row.get("jobidraw") or row.get("jobid")
    job_id, _, step = (given or row.get("sluid") or row.get("originalsluid", "")).partition(".")
    if not job_id.isdecimal():
        job_id = _plain_id(job_id)
    # A step has its job's SLUID, and so without JobID only its place tells it from the job.
    if given is None and listing.kind == "accounting" and jobs.last_with_id(cluster, job_id):
        step = name if (name := row.get("jobname", "")) in AROUND else "?"
    if step:
        if not jobs.add_step(cluster, job_id, _step(step, row)) and not listing.faults:
            raise ValueError(
                "its id is that of a step, and no line of that job comes before it: ask sacct for whole jobs,"
                " and neither filter nor sort its lines"
            )
        return
    job = _job(job_id, row, accounted=listing.kind == "accounting")
    job.missing_columns = missing
    if cut := row.get(CUT):
        listing.cut_columns.update(cut.split(","))
        job.missing_columns = (*missing, *cut.split(","))
    # `squeue -r` gives a line to each waiting element, all with one id.
    earlier = jobs.last_with_id(cluster, job_id) if job.array_tasks and job.state == "pending" else None
    if earlier and earlier.job.array_tasks and earlier.job.state == "pending":
        # CPython extends a text in place only if one variable holds it. Copying it would cost an array its square.
        tasks, earlier.job.array_tasks = earlier.job.array_tasks, None
        tasks += f",{job.array_tasks}"
        earlier.job.array_tasks = tasks
    else:
        jobs.append(Run(job, cluster))


def _plain_id(shown: str) -> str:
    """Nothing gives the plain id of an element such as 110_1, which therefore keeps that one."""
    if not (match := _SHOWN_ID.fullmatch(shown)):
        return facts.sluid(shown) or shown
    leader, task, _, offset = match.groups()
    # Waiting elements have their array's id, and the parts of a heterogeneous job are numbered in a row.
    return shown if task else str(int(leader) + int(offset or 0))


def _step(name: str, row: Row) -> Step:
    usage = facts.tres(row.get("tresusageintot"))
    if "mem" in usage:
        memory = least = facts.size(usage["mem"], 1)
    else:
        least = facts.size(rss, 1) if (rss := facts.text(row.get("maxrss"))) else 0.0
        tasks = facts.text(row.get("ntasks")) or (
            "1" if name in ("batch", "interactive") or row.get("cpus") == "1" else ""
        )
        # The extern step has one task on each node, which holds next to nothing.
        memory = least * facts.size(tasks or ("1" if name == "extern" else "0"), 1)
    start, end = facts.moment(facts.text(row.get("start"))), facts.moment(facts.text(row.get("end")))
    if start and "end" not in row and (elapsed := _elapsed(row)) is not None:
        end = start + int(elapsed)
    return Step(
        name[: facts.MAX_TEXT_LENGTH],
        facts.state(row["state"]),
        facts.exit_status(row.get("exitcode") or None)[1] or 0,
        start,
        end,
        _cpu_seconds(row),
        facts.duration(usage["cpu"]) if "cpu" in usage else None,
        memory,
        least,
        usage["gres/gpuutil"] == "0" and not facts.has_slices(facts.tres(row.get("alloctres")))
        if "gres/gpuutil" in usage
        else None,
    )


def _elapsed(row: Row) -> float | None:
    return float(seconds) if (seconds := facts.text(row.get("elapsedraw"))) else _duration(row.get("elapsed"))


def _cpu_seconds(row: Row) -> float | None:
    if (total := _duration(row.get("totalcpu"))) is not None:
        return total
    user, system = _duration(row.get("usercpu")), _duration(row.get("systemcpu"))
    return None if user is None or system is None else user + system


def _duration(cell: str | None) -> float | None:
    """Slurm has words for no duration, such as UNLIMITED, Partition_Limit and INVALID."""
    return facts.duration(cell) if cell and not cell[0].isalpha() else None


def _job(job_id: str, row: Row, *, accounted: bool) -> SlurmJob:
    cell = facts.texts(row).get
    code, signal = facts.exit_status(cell("exitcode"))
    minutes = cell("timelimitraw", "")
    job = SlurmJob(
        id=job_id,
        state=row["state"],
        accounted=accounted,
        array_job=cell("arrayjobid"),
        array_tasks=facts.text(row.get("arraytaskid"), facts.MAX_LIST_LENGTH),
        run=int(restarts) if (restarts := cell("restarts")) else None,
        name=facts.name(row.get("jobname")),
        user=cell("user"),
        group=cell("group"),
        account=cell("account"),
        partition=cell("partition"),
        nodes=facts.text(row.get("nodelist"), facts.MAX_LIST_LENGTH),
        submitted_at=facts.moment(cell("submit")),
        started_at=facts.moment(cell("start")),
        ended_at=facts.moment(cell("end")),
        cpus=facts.size(cpus, 1) if (cpus := cell("cpus")) else None,
        wall_seconds=_elapsed(row),
        cpu_seconds=_cpu_seconds(row),
        exit_code=code,
        exit_signal=signal,
        qos=cell("qos"),
        pending_reason=cell("reason"),
        eligible_at=facts.moment(cell("eligible")),
        time_limit_seconds=facts.limit(int(minutes)) if minutes.isdecimal() else _duration(cell("timelimit")),
        het_job=cell("hetjobid"),
        het_offset=int(offset) if (offset := cell("hetjoboffset")) else None,
        sluid=facts.sluid(cell("sluid") or cell("originalsluid") or job_id),
        node_count=int(facts.size(nodes, 1)) if (nodes := cell("nnodes")) else None,
        is_exclusive=facts.is_exclusive(cell("oversubscribe")),
        node_energy_joules=facts.joules(row.get("consumedenergyraw")),
        task_count=(int(tasks) or None) if (tasks := row.get("tasks", "")).isdecimal() else None,
    )
    if not (shown := row.get("jobid", "0")).isdecimal() and (match := _SHOWN_ID.fullmatch(shown)):
        if match[4]:
            job.het_job, job.het_offset = match[1], int(match[4])
        else:
            job.array_job, job.array_tasks = match[1], (match[2] or match[3])[: facts.MAX_LIST_LENGTH]
    if either := row.get("nodelist(reason)"):
        if either.startswith("("):
            job.pending_reason = job.pending_reason or facts.text(either[1:].removesuffix(")"))
        else:
            job.nodes = job.nodes or facts.text(either, facts.MAX_LIST_LENGTH)
    memory = cell("reqmem")
    no_limit = (memory or cell("minmemory")) in ("0", "0n", "0c", "0?", "0M") and not cell("mempertres")
    requested = _resources(cell("reqtres"))
    if "cpu" not in requested and (asked := cell("reqcpus")):
        requested = requested | {"cpu": asked}
    facts.allocate(job, requested, _resources(cell("alloctres")), no_memory_limit=no_limit)
    if job.memory_bytes is None and memory:
        job.memory_bytes = _requested_memory(job, memory)
    return facts.settled(job, lists_start="start" in row)


def _requested_memory(job: SlurmJob, request: str) -> float | None:
    """Before 21.08, ReqMem is for each CPU (4000Mc) or for each node (4Gn). Later it is the whole."""
    nodes = job.node_count or (1 if job.nodes and not re.search(r"[\[,]", job.nodes) else None)
    times = {"c": job.cpus, "n": nodes, "?": None}.get(request[-1], 1)
    return facts.size(request) * times if times else None
