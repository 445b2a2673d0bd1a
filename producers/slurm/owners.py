"""Whose a profile is. Slurm writes each user's files into a folder of that user's name."""

import pwd
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from batchscope.schemas.catalogue.slurm import TASK
from batchscope.schemas.job_facts import checksum
from batchscope.schemas.samples import SampleBatch
from batchscope.schemas.slurm_jobs import Profile, SlurmJobBatch, fault


def user_of(file: Path, given: Path) -> str | None:
    """`given` is the path that the command named. A user can make folders of any name further down, and links."""
    folder = file.resolve().parent
    if folder.parent == given.resolve():
        return folder.name
    try:
        return folder.name if pwd.getpwuid(folder.stat().st_uid).pw_name == folder.name else None
    except (KeyError, OSError):
        return None


def claims(user: str | None, batches: Sequence[SampleBatch]) -> list[SlurmJobBatch]:
    """Tells the ledger that the samples of one file were in this user's folder."""
    tasks = [series for batch in batches if batch.family == TASK.name for series in batch.series]
    if not (user and user.isprintable() and tasks):
        return []
    memory = np.concatenate([series.values["task.rss_bytes"] for series in tasks])
    count = sum(int(np.isfinite(column).sum()) for series in tasks for column in series.values.values())
    dimensions = tasks[0].dimensions
    profile = Profile(
        job=dimensions["job"],
        user=user,
        step=dimensions["step"],
        node=dimensions["instance"],
        first_at=min(int(series.seconds[0]) for series in tasks),
        last_at=max(int(series.seconds[-1]) for series in tasks),
        # Without signs, so that no file can cancel another's memory.
        checksum=checksum(count, float(np.abs(memory[np.isfinite(memory)]).sum())),
    )
    batch = SlurmJobBatch(dimensions["cluster"], profile.last_at, [], profiles=[profile])
    return [] if fault(batch) else [batch]
