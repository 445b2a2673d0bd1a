"""Saved output of squeue, sacct, sinfo and scontrol, of any length."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from batchscope.producers.files.opening import Damaged, Input, text_of
from batchscope.producers.slurm.jobs import counts, json_format, listings, text_format
from batchscope.producers.slurm.jobs.facts import Listing
from batchscope.producers.slurm.jobs.spool import Spool
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Idle, Source

RECORDS_PER_TURN = 50_000


def recognises(head: bytes) -> bool:
    content = text_of(head).lstrip()
    return json_format.recognises(content) or text_format.recognises(content)


def read(file: Path | Input, settings: Settings) -> Source:
    """A listing that is cut short or unusable gives one refusal and nothing else."""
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
    except BadInput as error:
        yield refusal(error)


def _records(file: Input, jobs: Spool, settings: Settings) -> Source:
    listing, unusable = Listing(jobs=jobs), None
    with file.text() as text:
        try:
            for count, _ in enumerate(listings.fill(listing, jobs, text), 1):
                # Nothing is sent until the end, so the process gets turns in which to stop.
                if count % RECORDS_PER_TURN == 0:
                    yield Idle(0)
        except ValueError as error:
            # Raised below, since damaged gzip data is the better explanation.
            unusable = BadInput(file.name, str(error), listings.FIX)
    if unusable:
        raise unusable
    # Copying a file changes its time, so what it says comes first.
    stated = max(listing.time or 0, jobs.latest_time)
    seen_at = stated or int(time.time() if file.is_pipe else file.path.stat().st_mtime)
    yield from listings.records(listing, file.name, settings.cluster, seen_at)
    if listing.kind in ("queue", "nodes"):
        yield from counts.batches(*counts.count(listing), settings.cluster, seen_at)
