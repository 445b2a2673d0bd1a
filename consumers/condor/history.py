"""Keeps a document for each job and each run that has ended."""

from collections.abc import Iterator, Sequence

import msgspec

from batchscope.consumers.condor.attributes import Places
from batchscope.consumers.condor.documents import document_id, ended_fields
from batchscope.schemas.collections.condor import HISTORY, RUNS
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.documents import Document, Store
from batchscope.schemas.errors import BadInput
from batchscope.schemas.history import HistoryBatch
from batchscope.schemas.stream import Record


def documents(batch: HistoryBatch) -> Iterator[Document]:
    """Those with a `run` belong in RUNS, and the rest in HISTORY. A record whose JSON is unusable gives none."""
    for ad in batch.ads:
        try:
            body = ended_fields(ad)
        except (msgspec.DecodeError, RecursionError):
            continue
        body["cluster"], body["schedd"] = batch.cluster, batch.schedd
        yield Document(document_id(batch.cluster, ad.identity), ad.ended_at, body)


class HistorySink:
    """The store stays its owner's to close."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._places = Places(store)

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        refused = []
        for batch in records:
            if not isinstance(batch, HistoryBatch):
                continue
            made = list(documents(batch))
            if unusable := len(batch.ads) - len(made):
                cause = f"in {unusable} of its history records the classad is not a JSON object"
                refused.append(refusal(BadInput(batch.key, cause, "Correct its producer.")))
            self._places.assign_fields(made)
            refused += self._store.put(HISTORY, [document for document in made if "run" not in document.body])
            refused += self._store.put(RUNS, [document for document in made if "run" in document.body])
        return refused

    def close(self) -> None:
        """Nothing is held back."""
