"""A command's output to records, whether it was saved or has just been printed."""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice, pairwise
from typing import TextIO

import msgspec
import webencodings

from batchscope.producers.files.opening import Damaged, lines_of
from batchscope.producers.slurm.jobs import json_format, text_format
from batchscope.producers.slurm.jobs.facts import Listing
from batchscope.producers.slurm.jobs.spool import Spool
from batchscope.schemas.batching import batched
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.slurm_jobs import SlurmJobBatch

FIX = "docs/slurm-jobs.md gives the commands whose output can be read."
JOBS_PER_BATCH = 500


def parse(output: bytes | str, place: object, delimiter: str | None = None) -> Listing:
    """With its jobs as a list. Raises BadInput if none of it can be used.

    `delimiter` is a token that no user can know, and that follows every cell of a table, the last of a row too.
    """
    content = output if isinstance(output, str) else webencodings.decode(output, "utf-8", "replace")[0]
    with closing(sqlite3.connect(":memory:")) as database:
        listing, jobs = Listing(), Spool(database)
        try:
            text = io.StringIO(content)
            for _ in (
                text_format.fill_delimited(listing, jobs, content, delimiter)
                if delimiter
                else fill(listing, jobs, text)
            ):
                pass
        except (ValueError, Damaged) as error:
            raise BadInput(place, str(error), FIX) from error
        listing.jobs = list(jobs)
    return listing


def fill(listing: Listing, jobs: Spool, text: TextIO) -> Iterator[None]:
    """Reads one record at each step. Raises ValueError or Damaged if none of the listing can be used."""
    while (first := text.read(1)).isspace():
        pass
    if first == "{":
        return json_format.fill(listing, jobs, text)
    lines = lines_of(text)
    head = [first + next(lines, ""), *islice(lines, text_format.HEAD_LINES - 1)]
    if not text_format.recognises(start := "".join(head)):
        raise ValueError(f"it starts with {start[:40]!r}, which is no known header")
    return text_format.fill(listing, jobs, start, chain(head, lines))


def records(listing: Listing, place: object, cluster: str, seen_at: int) -> Iterator[SlurmJobBatch | DeadLetter]:
    if listing.faults:
        more = f" (and {listing.faults - 1} more records are left out)" if listing.faults > 1 else ""
        yield refusal(BadInput(place, listing.first_fault + more, FIX))
    # A job whose record was unreadable has not left the queue.
    ends_queue = listing.kind == "queue" and not listing.faults
    # MessagePack is longer than Avro, because it names each field.
    batches = batched(listing.jobs, lambda job: len(msgspec.msgpack.encode(job)), most=JOBS_PER_BATCH)
    for jobs, following in pairwise(chain([next(batches, [])], batches, [[]])):
        if jobs or ends_queue:
            yield SlurmJobBatch(cluster, seen_at, jobs, ends_queue and not following)
