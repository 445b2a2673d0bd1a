"""Drops statistics and ended jobs `retention_days` after they were last written."""

import logging
import math
import time

from batchscope.runtime.settings import Settings
from batchscope.schemas.catalogue.gpu import GPU
from batchscope.schemas.collections import condor, ledger, nodes, slurm
from batchscope.schemas.documents import Collection, Expiry, Store, Where
from batchscope.schemas.errors import BatchscopeError
from batchscope.schemas.slurm_jobs import UNFINISHED

log = logging.getLogger(__name__)

EVERY_SECONDS = 3600
AFTER_FAILURE_SECONDS = 300


def expiry(retention_days: float) -> Expiry:
    jobs: list[tuple[Collection, Where | None]] = [
        *((collection, None) for collection in (condor.HISTORY, condor.RUNS, ledger.HOURS)),
        (slurm.JOBS, {"status": list(UNFINISHED)}),
        (nodes.ALERTS, {"ended_at": None}),
        (ledger.LEDGER, {"queued": True}),
    ]
    # A workload's rows go with the workload, when it is removed.
    return Expiry(time.time() - retention_days * 86400, kept_family=GPU.name, jobs=jobs)


class Retention:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._days = settings.retention_days
        self._due_at = -math.inf

    def expire_if_due(self) -> None:
        if self._days is not None and time.monotonic() >= self._due_at:
            try:
                pause = EVERY_SECONDS if self._store.expire(expiry(self._days)) else 0
            # New data matters more than old data's removal.
            except BatchscopeError as error:
                log.warning("Old data was not dropped. %s", error)
                pause = AFTER_FAILURE_SECONDS
            self._due_at = time.monotonic() + pause
