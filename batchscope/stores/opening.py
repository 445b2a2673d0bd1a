"""Opens the store that the settings name, for reading."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.documents import Collection, Store, Sums, Where
from batchscope.schemas.errors import BatchscopeError, NotFound
from batchscope.stores.sqlite import documents
from batchscope.stores.sqlite.store import SqliteStore

_READERS = 4


def open_store(settings: Settings) -> Store:
    """Elasticsearch if it is set, otherwise the data folder. The caller closes the store."""
    if settings.elasticsearch:
        # Its client takes longer to import than a query of the data folder takes to run.
        from batchscope.stores.elasticsearch.store import ElasticsearchStore

        return ElasticsearchStore(settings)
    path = settings.data / database.STORE_FILE
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        fix = "Load some with `batchscope run PATH` or `batchscope demo`, or give --data DIR or --elasticsearch URL."
        raise NotFound(settings.data, "there is no data here", fix) from None
    except OSError as error:
        raise BatchscopeError(path, f"cannot open it ({error.strerror})", "Check its permissions.") from error
    return _FileStore(path)


class _FileStore(SqliteStore):
    """A store with a read-only connection of its own."""

    def __init__(self, path: Path) -> None:
        self._path, self._connection = path, database.connect(path, read_only=True)
        super().__init__(self._connection, str(path.parent))

    def sums(self, collection: Collection, where: Where, by: Sequence[str], edges: Sequence[int]) -> Iterator[Sums]:
        """SQLite gives a connection one core, so several share the work."""
        with ExitStack() as stack:
            more = (stack.enter_context(closing(_FileStore(self._path)))._tables for _ in range(_READERS - 1))
            yield from documents.sums(self._tables, more, collection, where, by, edges)

    def close(self) -> None:
        self._connection.close()
