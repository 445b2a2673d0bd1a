"""Saved output of squeue, sacct, sinfo and scontrol, of any length."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from batchscope.producers.files.opening import Damaged, Input, text_of
from batchscope.producers.slurm.jobs import counts, listings
from batchscope.producers.slurm.jobs.facts import Listing
from batchscope.producers.slurm.jobs.spool import Jobs, Spool
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Idle, Source

log = logging.getLogger(__name__)

RECORDS_PER_TURN = 50_000


def recognises(head: bytes) -> bool:
    return listings.recognises(text_of(head))


def read(file: Path | Input, settings: Settings) -> Source:
    """A listing that is cut short or unusable gives one refusal and nothing else. The others in its file still flow."""
    name = file.name if isinstance(file, Input) else file
    try:
        # An empty name gives a database in a temporary file.
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            yield from _records(file if isinstance(file, Input) else Input(file), Spool(database), settings)
    except OSError as error:
        yield refusal(BadInput(name, f"cannot read it ({error.strerror})", "Check the name and its permissions."))
    except sqlite3.OperationalError as error:
        fix = "Make room in the temporary folder, or name another in TMPDIR."
        yield refusal(BadInput(name, f"cannot keep its jobs in a temporary file ({error})", fix))
    except Damaged as error:
        yield refusal(BadInput(name, str(error), "Save the command's output again."))


def _records(file: Input, jobs: Spool, settings: Settings) -> Source:
    found: list[Listing] = []
    with file.text() as text:
        for count, listing in enumerate(listings.read(jobs, text), 1):
            if listing:
                found.append(listing)
            # Nothing is sent until the end, so the process gets turns in which to stop.
            if count % RECORDS_PER_TURN == 0:
                yield Idle(0)
    if causes := [listing.unusable for listing in found if listing.unusable]:
        more = f" (and {len(causes) - 1} more listings are left out)" if causes[1:] else ""
        yield refusal(BadInput(file.name, causes[0] + more, listings.FIX))
    found = [listing for listing in found if not listing.unusable]
    names = {name for listing in found for name in listing.clusters if name}
    last_queue = next((listing for listing in reversed(found) if listing.kind == "queue"), None)
    missing, lacks_plain_ids = set[str](), False
    for listing in found:
        yield from listings.left_out(listing, file.name)
        # An empty queue has no time, and the file's would put it after the queues that follow it.
        if listing.kind == "queue" and not listing.time and len(names) < 2 and listing is not last_queue:
            continue
        # Copying a file changes its time, so what it says comes first.
        seen_at = listing.time or int(time.time() if file.is_pipe else file.path.stat().st_mtime)
        for cluster, part in (
            _by_cluster(listing, settings.cluster) if len(names) > 1 else [(settings.cluster, listing)]
        ):
            for batch in listings.batches(part, cluster, seen_at):
                missing.update(*[job.missing_columns for job in batch.jobs])
                lacks_plain_ids = lacks_plain_ids or not all(job.id.isdecimal() for job in batch.jobs)
                yield batch
            if part.kind in ("queue", "nodes"):
                yield from counts.batches(*counts.count(part), cluster, seen_at)
    if len(names) > 1:
        log.info("%s holds %d clusters, which keep the names that Slurm gives them.", file.name, len(names))
    _warn(file.name, missing, {name for listing in found for name in listing.cut_columns}, lacks_plain_ids)


def _by_cluster(listing: Listing, unnamed: str) -> Iterator[tuple[str, Listing]]:
    assert isinstance(listing.jobs, Jobs)
    for name in sorted(listing.clusters):
        nodes = {key: node for key, node in listing.nodes.items() if key[0] == name}
        yield name or unnamed, replace(listing, jobs=replace(listing.jobs, cluster=name), nodes=nodes)


def _warn(place: str, missing: set[str], cut: set[str], lacks_plain_ids: bool) -> None:
    """One line for the file."""
    sentences = []
    if absent := ", ".join(sorted(missing - cut)):
        sentences.append(f"Some figures are unknown for want of columns: add {absent} to sacct's -o.")
    if cut:
        sentences.append(f"sacct cut {', '.join(sorted(cut))} short with a +, so some values are unknown: add -P.")
    if lacks_plain_ids:
        sentences.append("Some jobs have no plain id, and so cannot meet their other records: add JobIDRaw to -o.")
    if sentences:
        log.warning("%s: %s", place, " ".join(sentences))
