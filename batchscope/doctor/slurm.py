"""Whether a poller that this user runs would see all of Slurm's jobs."""

import shutil
import time
from collections.abc import Iterator

from batchscope.producers.slurm.jobs import visibility
from batchscope.schemas.errors import Unavailable
from batchscope.schemas.findings import Finding, Severity

TIMEOUT_SECONDS = 20


def can_be_polled() -> bool:
    return bool(shutil.which("squeue") or shutil.which("sacct"))


def examine() -> Iterator[Finding]:
    check = visibility.examine(TIMEOUT_SECONDS)
    try:
        while True:
            time.sleep(next(check).seconds)
    except StopIteration as done:
        if done.value:
            yield done.value
    except Unavailable as error:
        cause = f"cannot tell whether PrivateData hides jobs from this user: {error.cause}"
        yield Finding(Severity.NOTE, error.place, cause, f"Check that `{error.place} show config` works.")
