"""Raw records through the ledger's folds, with a clock that the test moves."""

import sqlite3
from weakref import WeakKeyDictionary

from batchscope.consumers.ledger import LedgerSink
from batchscope.processors.jobs import facts
from batchscope.processors.jobs.fold import LedgerFold
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, topics
from batchscope.schemas.history import HistoryBatch
from batchscope.schemas.job import Job, JobHour
from batchscope.schemas.job_facts import JobFacts
from batchscope.schemas.slurm_jobs import SlurmJobBatch
from batchscope.stores import progress

_FOLDS = WeakKeyDictionary()


class Ledger:
    def __init__(self, now=2e9, **settings):
        self.now, self.results, self.changes = now, [], []
        self.fold = LedgerFold(sqlite3.connect(":memory:"), Settings(**settings), clock=lambda: self.now)

    def apply(self, *items):
        """The results of those items that are records of jobs, or facts. Each crosses the codec."""
        batches = []
        for item in items:
            if isinstance(item, HistoryBatch | SlurmJobBatch):
                batches += facts.of_batch(_carried(item))
            elif isinstance(item, JobFacts):
                batches.append(item)
        return self._noted([self.fold.apply(list(map(_carried, batches)))])

    def settle(self, *items):
        return self.apply(*items) + self._noted(self.fold.flush())

    def latest(self, kind=Job):
        """By id, as a subscriber keeps them."""
        best = {}
        for record in self.results:
            if isinstance(record, kind) and record.revision > getattr(best.get(record.id), "revision", -1):
                best[record.id] = record
        return best

    def jobs(self):
        return sorted((job for job in self.latest().values() if not job.replaced_by), key=lambda job: job.id)

    def hours(self):
        return sorted((hour for hour in self.latest(JobHour).values() if hour.minutes), key=lambda hour: hour.id)

    def _noted(self, all_folded):
        results = []
        for folded in all_folded:
            results += map(_carried, folded.results)
            self.changes += [(self.now, change) for change in folded.changes]
        self.results += results
        return results


def _carried(record):
    return codec.decode(topics.of(record), codec.encode(record), "a test's record")


def feed(store, items):
    """Into the store's ledger. Each store keeps its fold, so that later items join the earlier."""
    if store not in _FOLDS:
        _FOLDS[store] = Ledger()
        progress.save(store, progress.Progress(done=True))
    assert LedgerSink(store, slurm_index=True).write(_FOLDS[store].settle(*items)) == []
