"""Corrects the figures in the stored documents of HTCondor's ended jobs and runs, from the ads that they hold."""

import logging
from collections.abc import Callable
from contextlib import closing

import msgspec

from batchscope.consumers.condor.documents import ended_figures
from batchscope.producers import stored
from batchscope.runtime import database
from batchscope.runtime.pump import report
from batchscope.runtime.settings import Settings
from batchscope.schemas.collections.condor import HISTORY, RUNS
from batchscope.schemas.documents import Document, Store
from batchscope.stores.opening import open_store
from batchscope.stores.sqlite.store import SqliteStore

log = logging.getLogger(__name__)


def repair(settings: Settings) -> None:
    """In Elasticsearch if it is set, otherwise in the data folder."""
    if settings.elasticsearch:
        with closing(open_store(settings)) as store:
            _correct(store, commit=lambda: None)
        return
    with (
        database.folder_lock(settings.data, "another `batchscope run`"),
        closing(database.connect(settings.data / database.STORE_FILE)) as connection,
    ):
        _correct(SqliteStore(connection), connection.commit)


def _correct(store: Store, commit: Callable[[], None]) -> None:
    count = 0
    for collection in (HISTORY, RUNS):
        after = ""
        while True:
            page, after = store.page(collection, after, ["job"])
            if not page:
                break
            changed = [new for old in store.get(collection, [each.id for each in page]) if (new := _corrected(old))]
            for refused in store.put(collection, changed):
                report(refused)
            commit()
            count += len(changed)
    if count:
        log.info("%s: corrected the figures of %s HTCondor jobs and runs.", store.place, f"{count:,}")


def _corrected(document: Document) -> Document | None:
    try:
        figures = ended_figures(stored.history_ad(document.body))
    # The reading of facts reports such a document.
    except (msgspec.ValidationError, KeyError, TypeError):
        return None
    if all(document.body.get(name) == value for name, value in figures.items()):
        return None
    return document._replace(body={name: v for name, v in (document.body | figures).items() if v is not None})
