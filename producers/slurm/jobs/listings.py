"""A command's output to records, whether it was saved or has just been printed."""

from collections.abc import Iterator

from batchscope.producers.slurm.jobs import json_format, text_format
from batchscope.producers.slurm.jobs.facts import Listing
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch

FIX = "docs/slurm-jobs.md gives the commands whose output can be read."
# At up to 4 bytes a character, a message stays under the broker's default limit of 1 MB.
MAX_BATCH_CHARACTERS = 200_000


def parse(output: bytes | str, place: object) -> Listing:
    """Raises BadInput if none of it can be used."""
    content = (output if isinstance(output, str) else output.decode("utf-8-sig", errors="replace")).lstrip()
    try:
        if content.startswith("{"):
            return json_format.parse(content)
        if text_format.recognises(content):
            return text_format.parse(content)
    except ValueError as error:
        raise BadInput(place, str(error), FIX) from error
    raise BadInput(place, f"it starts with {content[:40]!r}, which is no known header", FIX)


def records(listing: Listing, place: object, cluster: str, seen_at: int) -> Iterator[SlurmJobBatch | DeadLetter]:
    if listing.faults:
        more = f" (and {len(listing.faults) - 1} more records are left out)" if listing.faults[1:] else ""
        yield refusal(BadInput(place, listing.faults[0] + more, FIX))
    jobs: list[SlurmJob] = []
    characters = 0
    for job in listing.jobs:
        jobs.append(job)
        characters += len(repr(job))
        if characters > MAX_BATCH_CHARACTERS:
            yield SlurmJobBatch(cluster, seen_at, jobs)
            jobs, characters = [], 0
    # A job whose record was unreadable has not left the queue.
    ends_queue = listing.kind == "queue" and not listing.faults
    if jobs or ends_queue:
        yield SlurmJobBatch(cluster, seen_at, jobs, ends_queue)
