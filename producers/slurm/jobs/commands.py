"""Runs Slurm's commands without blocking the thread that the sources share."""

import os
import secrets
import subprocess
import tempfile
import time
from collections.abc import Generator, Mapping, Sequence

from batchscope.schemas.errors import Unavailable
from batchscope.schemas.stream import Idle

_CHECK_SECONDS = 0.1


def new_delimiter() -> str:
    """Slurm escapes nothing, so whoever knew the delimiter could put rows of their own into a job's name."""
    # squeue would take a digit or a dot at the start for a width. The bar is nowhere else, so two cannot overlap.
    return f"|{secrets.token_urlsafe(9)}"


def run(
    command: Sequence[str], timeout_seconds: float, variables: Mapping[str, str] | None = None
) -> Generator[Idle, None, bytes]:
    """Returns what the command printed. Raises Unavailable."""
    name = command[0]
    deadline = time.monotonic() + timeout_seconds
    environment = {**_environment(), **(variables or {})}
    try:
        # Files, because a pipe would fill while other sources have their turn.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, env=environment)
            try:
                while process.poll() is None:
                    if time.monotonic() > deadline:
                        fix = "Check Slurm's daemons, or raise slurm_jobs_timeout_seconds."
                        raise Unavailable(name, f"it gave no answer in {timeout_seconds:g} seconds", fix)
                    yield Idle(_CHECK_SECONDS)
            finally:
                process.kill()
                process.wait()
            if process.returncode:
                errors.seek(0)
                cause = errors.read(300).decode(errors="replace").strip() or f"it exited with {process.returncode}"
                raise Unavailable(name, cause, f"Check that `{name}` works for this user.")
            output.seek(0)
            return output.read()
    except OSError as error:
        raise Unavailable(name, f"cannot run it ({error.strerror})", "Check it and the temporary folder.") from error


def _environment() -> dict[str, str]:
    """Without the user's own filters and formats, and with whole array ranges and unambiguous times."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SACCT_", "SINFO_"))}
    return kept | {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC"}
