"""The batch job that this process runs in."""

import logging
import os
import re
from pathlib import Path

log = logging.getLogger(__name__)

GLOBAL_JOB_ID = re.compile(r'^GlobalJobId\s*=\s*"([^#"\s]+)#(\d+\.\d+)#', re.MULTILINE | re.IGNORECASE)


def from_environment() -> str:
    """Empty outside a job. HTCondor comes first, since its glideins run inside Slurm's jobs."""
    return _condor_job() or os.environ.get("SLURM_JOB_ID", "")


def _condor_job() -> str:
    if not (path := os.environ.get("_CONDOR_JOB_AD")):
        return ""
    try:
        found = GLOBAL_JOB_ID.search(Path(path).read_text(errors="replace"))
    except OSError:
        found = None
    if not found:
        log.warning("%s: cannot read a GlobalJobId from it. Give --job CLUSTER.PROC@SCHEDD.", path)
        return ""
    return f"{found[2]}@{found[1]}"
