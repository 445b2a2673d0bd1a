"""A store's upkeep: it merges hours, and drops what was last written longer ago than the settings allow."""

import logging
import math
import time

from batchscope.runtime.settings import Settings
from batchscope.schemas.catalogue.gpu import GPU
from batchscope.schemas.collections import condor, ledger, nodes, slurm
from batchscope.schemas.documents import Collection, Expiry, Store, Where
from batchscope.schemas.errors import BatchscopeError, Unavailable
from batchscope.schemas.slurm_jobs import UNFINISHED
from batchscope.stores import progress

log = logging.getLogger(__name__)

EVERY_SECONDS = 3600


def expiry(settings: Settings) -> Expiry | None:
    """None if everything is kept."""
    now = time.time()
    minutes, hours, ended = (days and now - days * 86400 for days in settings.kept_days())
    jobs: list[tuple[Collection, Where | None]] = [
        *((collection, None) for collection in (condor.HISTORY, condor.RUNS, ledger.HOURS)),
        (slurm.JOBS, {"status": list(UNFINISHED)}),
        (nodes.ALERTS, {"ended_at": None}),
        (ledger.LEDGER, {"queued": True}),
    ]
    # A workload's rows go with the workload, when it is removed.
    return Expiry(minutes, hours, ended, kept_family=GPU.name, jobs=jobs) if minutes or ended else None


class Retention:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._drops = expiry(settings) is not None
        self._merge_at = self._expire_at = -math.inf

    def keep_up(self) -> None:
        """Does what is due, or a moment's worth of it."""
        try:
            if time.monotonic() >= self._merge_at and self._store.merge_hours():
                self._merge_at = time.monotonic() + self._settings.settle_seconds
            # The migration takes the figures of older jobs from their minutes, so nothing goes before it is done.
            if self._drops and time.monotonic() >= self._expire_at and progress.of(self._store).has_all_jobs:
                old = expiry(self._settings)
                if old and self._store.expire(old):
                    self._expire_at = time.monotonic() + EVERY_SECONDS
        # New data matters more. If the server is down, its write says so.
        except BatchscopeError as error:
            if self._drops or not isinstance(error, Unavailable):
                log.warning("Hours were not merged, or old data not dropped. %s", error)
            self._merge_at = self._expire_at = time.monotonic() + self._settings.settle_seconds
