"""A command's output to records, whether it was saved or has just been printed."""

import io
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice, pairwise
from typing import TextIO

import msgspec
import webencodings

from batchscope.producers.files.opening import HEAD_BYTES, Damaged
from batchscope.producers.slurm.jobs import headers, json_format, scontrol, tables, text_format
from batchscope.producers.slurm.jobs.facts import Listing
from batchscope.producers.slurm.jobs.lines import Lines
from batchscope.producers.slurm.jobs.spool import Spool
from batchscope.schemas.ads import MAX_NAME_LENGTH
from batchscope.schemas.batching import batched
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.slurm_jobs import SlurmJobBatch

FIX = "docs/slurm-jobs.md gives the commands whose output can be read."
JOBS_PER_BATCH = 500
# A login's greeting or a title may come before a listing.
GREETING_LINES = 50
# What squeue and sinfo print before each cluster's table, with -M.
_CLUSTER = re.compile(r"CLUSTER: (\S+)\s*")
_NO_HEADER = (
    "looks like a job, but no header names its columns: leave out -n, -h or --noheader, and keep the first line"
)
_ROWS = {"secret": tables.secret_rows, "separated": tables.separated_rows, "aligned": tables.aligned_rows}


def parse(output: bytes | str, place: object, delimiter: str | None = None) -> Listing:
    """With its jobs as a list. Raises BadInput if it cannot be used.

    `delimiter` is a token that no user can know, and that follows every cell of a table, the last of a row too.
    The poller gives one, and it asks sacct for whole jobs.
    """
    content = output if isinstance(output, str) else webencodings.decode(output, "utf-8", "replace")[0]
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            jobs = Spool(database, may_lack_steps=delimiter is None)
            whole, *others = found = list(filter(None, read(jobs, io.StringIO(content), delimiter)))
        except Damaged as error:
            raise BadInput(place, str(error), FIX) from error
        if cause := next((listing.unusable for listing in found if listing.unusable), None):
            raise BadInput(place, cause, FIX)
        whole.jobs = [job for listing in found for job in listing.jobs]
    for other in others:
        whole.nodes |= other.nodes
        whole.faults, whole.first_fault = whole.faults + other.faults, whole.first_fault or other.first_fault
    return whole


def recognises(head: str) -> bool:
    # So that `read` can say what it lacks.
    if tables.looks_like_row(head.lstrip().partition("\n")[0]):
        return True
    lines = Lines(io.StringIO(head, newline=None))
    greeting = islice((line for line in lines if not line.isspace()), GREETING_LINES + 1)
    return any(_starts_listing(lines, None, line) and not _CLUSTER.fullmatch(line) for line in greeting)


def read(jobs: Spool, text: TextIO, delimiter: str | None = None) -> Iterator[Listing | None]:
    """Each listing in the text when it ends, and None for each record. There is at least one. Raises Damaged."""
    lines, cluster, count = Lines(text), "", 0
    # The lines that belong to no listing: the first of them, and how many there are.
    stray, strays, follows_unusable = "", 0, False
    for line in lines:
        if match := _CLUSTER.fullmatch(line):
            cluster = match[1][:MAX_NAME_LENGTH]
            continue
        is_json = line.lstrip().startswith("{") and not (delimiter or follows_unusable)
        if not (is_json or _starts_listing(lines, delimiter, line)):
            if not (strays or follows_unusable) and tables.looks_like_row(line):
                yield Listing(unusable=f"line {lines.place_of(line)} {_NO_HEADER}")
                count, follows_unusable = count + 1, True
            elif not (line.isspace() or follows_unusable):
                stray, strays = stray or f"line {lines.place_of(line)} starts with {line[:40]!r}", strays + 1
            yield None
            continue
        if strays > GREETING_LINES:
            yield Listing(unusable=f"{stray}, which is no known header")
        listing, number = jobs.begin(), lines.place_of(line)
        try:
            yield from _fill(listing, jobs, lines, line, cluster, delimiter)
        except ValueError as error:
            listing.unusable = f"the listing at line {number}: {error}" if count else str(error)
        yield listing
        # Nothing shows where garbled JSON ends, and what follows may be a user's text.
        if listing.unusable and (is_json or _has_secret(line, delimiter)):
            return
        cluster, count, stray, strays, follows_unusable = "", count + 1, "", 0, bool(listing.unusable)
    if strays or not count:
        yield Listing(unusable=f"{stray}, which is no known header" if strays else "it holds no listing")


def _has_secret(line: str, delimiter: str | None) -> bool:
    header = headers.header_of(line, delimiter)
    return header is not None and header.layout == "secret"


def _starts_listing(lines: Lines, delimiter: str | None, line: str) -> bool:
    """`line` is the one that was read last."""
    if delimiter is None and line.lstrip().startswith("{"):
        lines.put_back(following := lines.read(HEAD_BYTES))
        return json_format.recognises(line.lstrip() + following)
    if delimiter is None and (scontrol.starts(line) or _CLUSTER.fullmatch(line)):
        return True
    return headers.header_of(line, delimiter) is not None


def _fill(
    listing: Listing, jobs: Spool, lines: Lines, line: str, cluster: str, delimiter: str | None
) -> Iterator[None]:
    """Reads the listing that starts with this line, a record at each step. Raises ValueError if none can be used."""
    ends = partial(_starts_listing, lines, delimiter)
    if line.lstrip().startswith("{"):
        lines.put_back(line.lstrip()[1:])
        return json_format.fill(listing, jobs, lines)
    if scontrol.starts(line):
        lines.put_back(line)
        key = line[: line.index("=") + 1]
        listing.kind = "some jobs" if key == "JobId=" else "nodes"
        return text_format.fill(listing, jobs, scontrol.rows(key, lines, ends), cluster)
    header = headers.header_of(line, delimiter)
    assert header is not None
    listing.kind = headers.kind_of(header)
    if cluster:
        listing.clusters.add(cluster)
    missing = text_format.missing_from(header.columns) if listing.kind == "accounting" else ()
    return text_format.fill(listing, jobs, _ROWS[header.layout](header, lines, ends), cluster, missing)


def left_out(listing: Listing, place: object) -> Iterator[DeadLetter]:
    if listing.faults:
        more = f" (and {listing.faults - 1} more records are left out)" if listing.faults > 1 else ""
        yield refusal(BadInput(place, listing.first_fault + more, FIX))


def records(listing: Listing, place: object, cluster: str, seen_at: int) -> Iterator[SlurmJobBatch | DeadLetter]:
    return chain(left_out(listing, place), batches(listing, cluster, seen_at))


def batches(listing: Listing, cluster: str, seen_at: int) -> Iterator[SlurmJobBatch]:
    # A job whose record was unreadable has not left the queue.
    ends_queue = listing.kind == "queue" and not listing.faults
    # MessagePack is longer than Avro, because it names each field.
    groups = batched(listing.jobs, lambda job: len(msgspec.msgpack.encode(job)), most=JOBS_PER_BATCH)
    for jobs, following in pairwise(chain([next(groups, [])], groups, [[]])):
        if jobs or ends_queue:
            yield SlurmJobBatch(cluster, seen_at, jobs, ends_queue and not following)
    for nodes in batched(listing.nodes.values(), lambda node: len(msgspec.msgpack.encode(node))):
        yield SlurmJobBatch(cluster, seen_at, [], nodes=nodes)
