"""How far a store's migration has come. It is kept in that store, so a store that is restored or lost keeps step."""

import msgspec
from msgspec import Struct

from batchscope.schemas.collections.ledger import LEDGER, MIGRATIONS
from batchscope.schemas.documents import Document, Store

_DONE = 2**62


class Progress(Struct):
    done: bool = False
    step: str = ""
    position: str = ""
    records: int = 0
    # The store had nothing before the ledger, so readers need not wait.
    began_empty: bool = False

    @property
    def has_all_jobs(self) -> bool:
        return self.done or self.began_empty


def of(store: Store) -> Progress:
    found = store.get(MIGRATIONS, [LEDGER.name])
    return msgspec.convert(found[0].body, Progress) if found else Progress()


def save(store: Store, progress: Progress) -> None:
    """Of several consumers that migrate at once, the one that is furthest holds."""
    version = _DONE if progress.done else progress.records
    store.put(MIGRATIONS, [Document(LEDGER.name, version, msgspec.structs.asdict(progress))])
