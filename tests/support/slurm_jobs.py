"""Slurm's captured job listings, and what they become."""

from itertools import chain
from pathlib import Path

from batchscope.producers.slurm.jobs import files
from batchscope.producers.slurm.jobs.poll import poll
from batchscope.runtime.settings import Settings
from batchscope.schemas.collections.slurm import JOBS
from batchscope.schemas.samples import SampleBatch
from batchscope.schemas.slurm_jobs import SlurmJobBatch
from batchscope.schemas.stream import Position
from tests.support.condor import drain, only
from tests.support.ledger import feed

LISTINGS = Path(__file__).parents[1] / "data/slurm-jobs"
MIB = 2**20


def read(name, cluster="mypool"):
    return list(files.read(LISTINGS / name, Settings(cluster=cluster)))


def poll_once(saved=None, **settings):
    """What a new poller yields. Its positions are written to `saved`, for the next one."""
    saved = {} if saved is None else saved
    items = drain(chain(*poll(Settings(**settings), saved.get, once=True)))
    saved.update((position.key, position.value) for position in only(Position, items))
    return items


def runs_in(items):
    return [job for batch in only(SlurmJobBatch, items) for job in batch.jobs]


def jobs_in(items):
    return {job.id: job for job in runs_in(items)}


def counts_in(items, metric, *by):
    return {
        tuple(series.dimensions[key] for key in by): series.values[metric][0]
        for batch in only(SampleBatch, items)
        for series in batch.series
        if metric in series.values
    }


def stored(store, *listings):
    """The documents of the `slurm-jobs` index by job and run, after each listing has gone through the ledger."""
    for items in listings:
        feed(store, items)
    return {(body["job"], body["run"]): body for _, _, body in store.find(JOBS, {})}


def read_text(folder, text):
    (folder / "listing").write_text(text)
    assert files.recognises((folder / "listing").read_bytes())
    return read(folder / "listing")
