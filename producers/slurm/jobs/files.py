"""Saved output of squeue, sacct, sinfo and scontrol."""

from pathlib import Path

from batchscope.producers.files.opening import BLOCK_CHARACTERS, Damaged, Input, text_of
from batchscope.producers.slurm.jobs import counts, json_format, listings, text_format
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Source

# A listing is parsed whole.
MAX_CHARACTERS = 1_000_000_000


def recognises(head: bytes) -> bool:
    content = text_of(head).lstrip()
    return json_format.recognises(content) or text_format.recognises(content)


def read(file: Path | Input, settings: Settings) -> Source:
    path = file.path if isinstance(file, Input) else file
    try:
        listing = listings.parse(_content(path), path)
        modified_at = int(path.stat().st_mtime)
    except OSError as error:
        yield refusal(BadInput(path, f"cannot read it ({error.strerror})", "Check the name and its permissions."))
        return
    except Damaged as error:
        yield refusal(BadInput(path, str(error), "Save the command's output again."))
        return
    except BadInput as error:
        yield refusal(error)
        return
    # Copying a file changes its time, so what it says comes first.
    times = [listing.time, *(at for job in listing.jobs for at in (job.submitted_at, job.started_at, job.ended_at))]
    seen_at = max(filter(None, times), default=modified_at)
    yield from listings.records(listing, path, settings.cluster, seen_at)
    if listing.kind in ("queue", "nodes"):
        yield from counts.batches(*counts.count(listing), settings.cluster, seen_at)


def _content(path: Path) -> str:
    """It is measured first, since a small gzip file can unpack to more than there is memory."""
    with Input(path).text() as text:
        size = 0
        while block := text.read(BLOCK_CHARACTERS):
            if (size := size + len(block)) > MAX_CHARACTERS:
                raise BadInput(path, f"it has over {MAX_CHARACTERS:,} characters", "Save it as text, or in parts.")
    with Input(path).text() as text:
        return text.read()
