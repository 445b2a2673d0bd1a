"""Tables with a header and `|` between the columns, and scontrol's `Key=value` records."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import itemgetter

from batchscope.producers.files.opening import MAX_LINE_CHARACTERS
from batchscope.producers.slurm.jobs import facts
from batchscope.producers.slurm.jobs.facts import Listing
from batchscope.producers.slurm.jobs.spool import Spool
from batchscope.schemas.slurm_jobs import SlurmJob

Row = dict[str, str]

# The other commands' names for sacct's columns, in lower case and without underscores.
_SYNONYMS = {
    "userid": "user",
    "groupid": "group",
    "name": "jobname",
    "jobstate": "state",
    "submittime": "submit",
    "starttime": "start",
    "endtime": "end",
    "restartcount": "restarts",
    "nodename": "nodelist",
    **dict.fromkeys(("numcpus", "alloccpus", "ncpus", "cputot"), "cpus"),
    **dict.fromkeys(("tres", "tresalloc"), "alloctres"),
    **dict.fromkeys(("minmemorynode", "minmemorycpu", "reqmem"), "minmemory"),
}
HEAD_LINES = 20
_SCONTROL_START = re.compile(r"JobId=\d+ .*JobName=|NodeName=\S+ .*CoresPerSocket=\d+\s+CPUAlloc=")
_SCONTROL_KEY = re.compile(r"(?:^|\s)([A-Z][\w:/]*)=")
_SCONTROL_NAME = re.compile(r"JobName=(.*?)\s+(?=(?:SLUID=\S+\s+)?UserId=)")
# Most jobs ask for the same few things.
_resources = lru_cache(maxsize=4096)(facts.tres)


def recognises(head: str) -> bool:
    """True also for a table that a spreadsheet has saved, so that `parse` can say what is wrong with it."""
    lines = head.splitlines()[:HEAD_LINES]
    is_table = any(_is_header(re.sub("[,;\t]", "|", line.replace('"', ""))) for line in lines)
    return is_table or bool(_SCONTROL_START.match(head))


def _is_header(line: str) -> bool:
    columns = _columns(line)
    return "state" in columns and bool({"jobid", "jobidraw", "nodelist"} & columns.keys())


def fill(listing: Listing, jobs: Spool, head: str, lines: Iterator[str]) -> Iterator[None]:
    """Reads a record at each step. `lines` include the head. Raises ValueError if every record lacks a column."""
    if _SCONTROL_START.match(head):
        listing.kind = "some jobs" if head.startswith("JobId") else "nodes"
        return _add_rows(listing, jobs, _scontrol_rows(lines))
    header = next(lines)
    if not _is_header(header):
        raise ValueError("its first line is not a header with | between the names, and no quotes")
    return _add_rows(listing, jobs, _table_rows(_start_table(listing, header), header.count("|") + 1, lines))


def fill_delimited(listing: Listing, jobs: Spool, content: str, delimiter: str) -> Iterator[None]:
    """Rows are found by counting cells, so a line break in a cell ends nothing."""
    header = content.partition("\n")[0]
    width, cells = header.count(delimiter), content.split(delimiter)
    if not header.endswith(delimiter) or not _is_header(header.replace(delimiter, "|")):
        raise ValueError(f"it starts with {header[:40]!r}, which is no known header")
    if (len(cells) - 1) % width or cells[-1].strip() or not all(cell[:1] == "\n" for cell in cells[width:-1:width]):
        raise ValueError("it is cut short, or its columns do not match the header")
    columns = _start_table(listing, "|".join(cells[:width]))
    starts = enumerate(range(width, len(cells) - 1, width), 2)
    return _add_rows(listing, jobs, ((n, {key: cells[at + i] for key, i in columns.items()}) for n, at in starts))


def _start_table(listing: Listing, header: str) -> dict[str, int]:
    columns = _columns(header)
    if not {"jobid", "jobidraw"} & columns.keys():
        if "cpus" not in columns:
            raise ValueError("it has no CPUS column")
        listing.kind = "nodes"
    elif not {"submit", "start"} & columns.keys():
        raise ValueError("it has neither a submit time nor a start time, which tell a job's runs apart")
    else:
        # sacct calls these Submit and Start.
        listing.kind = "queue" if re.search("(submit|start)_?time", header, re.IGNORECASE) else "accounting"
    return columns


def _column(name: str) -> str:
    plain = name.strip().lower().replace("_", "")
    return _SYNONYMS.get(plain, plain)


def _columns(header: str) -> dict[str, int]:
    """squeue calls both the plain id and the array's JOBID. The first of a name counts."""
    return {_column(name): index for index, name in reversed(list(enumerate(header.split("|"))))}


def _table_rows(columns: dict[str, int], width: int, lines: Iterable[str]) -> Iterator[tuple[int, Row | None]]:
    name, wanted = columns.get("jobname"), itemgetter(*columns.values())
    for number, line in enumerate(lines, 2):
        if not line.strip():
            continue
        cells = line.split("|")
        # Slurm does not escape a bar in a job's name.
        if name is not None and len(cells) > width:
            span = slice(name, name + len(cells) - width + 1)
            cells[span] = ["|".join(cells[span])]
        yield number, dict(zip(columns, map(str.strip, wanted(cells)), strict=True)) if len(cells) == width else None


def _scontrol_records(lines: Iterable[str]) -> Iterator[str]:
    record: list[str] = []
    size = 0
    for line in lines:
        if record and line.startswith(("JobId=", "NodeName=")):
            yield "".join(record)
            record, size = [], 0
        record.append(line)
        if (size := size + len(line)) > MAX_LINE_CHARACTERS:
            raise ValueError(f"a record has over {MAX_LINE_CHARACTERS:,} characters")
    yield "".join(record)


def _scontrol_rows(lines: Iterable[str]) -> Iterator[tuple[int, Row | None]]:
    number = 1
    for record in _scontrol_records(lines):
        name = _SCONTROL_NAME.search(record)
        parts = _SCONTROL_KEY.split(_SCONTROL_NAME.sub("", record, count=1))[1:]
        # The first of a key counts, since free text such as a comment comes later and may look like keys.
        row = {_column(key): value for key, value in reversed(list(zip(parts[::2], parts[1::2], strict=True)))}
        for owner in ("user", "group"):
            row[owner] = row.get(owner, "").partition("(")[0]
        # A waiting job has a range, such as 4-8.
        row["cpus"] = row.get("cpus", "").partition("-")[0]
        yield number, row | {"jobname": name[1] if name else ""}
        number += record.count("\n")


def _add_rows(listing: Listing, jobs: Spool, rows: Iterable[tuple[int, Row | None]]) -> Iterator[None]:
    for number, row in rows:
        try:
            if row is None:
                raise ValueError("its columns do not match the header")
            if listing.kind == "nodes":
                _add_node(listing, row)
            else:
                _add_job_or_step(listing, jobs, row)
        except (ValueError, OverflowError, KeyError) as error:
            listing.leave_out(f"line {number}", error)
        yield


def _add_job_or_step(listing: Listing, jobs: Spool, row: Row) -> None:
    job_id, is_step, _ = (row.get("jobidraw") or row["jobid"]).strip().partition(".")
    if is_step:
        if earlier := jobs.last_with_id(job_id):
            _add_step(earlier, row)
        elif not listing.faults:
            raise ValueError("its id is that of a step, and no line of that job comes before it")
        return
    job = _job(job_id, row, accounted=listing.kind == "accounting")
    # `squeue -r` gives a line to each waiting element, all with one id.
    earlier = jobs.last_with_id(job_id) if job.array_tasks and job.state == "pending" else None
    if earlier and earlier.array_tasks and earlier.state == "pending":
        # CPython extends a text in place only if one variable holds it. Copying it would cost an array its square.
        tasks, earlier.array_tasks = earlier.array_tasks, None
        tasks += f",{job.array_tasks}"
        earlier.array_tasks = tasks
    else:
        jobs.append(job)


def _add_node(listing: Listing, row: Row) -> None:
    name = row["nodelist"].strip()
    if "[" in name or "," in name:
        raise ValueError("it lists several nodes, as sinfo does without -N")
    listing.nodes[name] = facts.node(row["state"].strip().split("+"), facts.size(row["cpus"].strip(), 1))


def _add_step(job: SlurmJob, row: Row) -> None:
    if job.ended_at and (memory := facts.tres(row.get("tresusageintot")).get("mem")):
        job.peak_memory_bytes = max(job.peak_memory_bytes or 0, facts.size(memory.strip(), 1)) or None


def _job(job_id: str, row: Row, *, accounted: bool) -> SlurmJob:
    cell = facts.texts(row).get
    array_job, _, tasks = row.get("jobid", "").strip().partition("_")
    code, signal = facts.exit_status(cell("exitcode"))
    job = SlurmJob(
        id=job_id,
        state=row["state"].strip(),
        accounted=accounted,
        array_job=cell("arrayjobid") or facts.text(array_job),
        array_tasks=facts.text(row.get("arraytaskid") or tasks.strip("[]"), facts.MAX_LIST_LENGTH),
        run=int(restarts) if (restarts := cell("restarts")) else None,
        name=row.get("jobname", "")[: facts.MAX_TEXT_LENGTH] or None,
        user=cell("user"),
        group=cell("group"),
        account=cell("account"),
        partition=cell("partition"),
        nodes=facts.text(row.get("nodelist"), facts.MAX_LIST_LENGTH),
        submitted_at=facts.moment(cell("submit")),
        started_at=facts.moment(cell("start")),
        ended_at=facts.moment(cell("end")),
        cpus=facts.size(cpus, 1) if (cpus := cell("cpus")) else None,
        wall_seconds=float(elapsed) if (elapsed := cell("elapsedraw")) else None,
        cpu_seconds=facts.duration(used) if (used := cell("totalcpu")) else None,
        exit_code=code,
        exit_signal=signal,
    )
    no_limit = cell("minmemory") in ("0", "0n", "0?", "0M") and not cell("mempertres")
    facts.allocate(job, _resources(cell("reqtres")), _resources(cell("alloctres")), no_memory_limit=no_limit)
    return facts.settled(job)
