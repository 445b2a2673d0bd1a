"""Opens the store that the settings name, for reading."""

from pathlib import Path

from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import BatchscopeError, NotFound
from batchscope.stores.sqlite.store import SqliteStore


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
        self._connection = database.connect(path, read_only=True)
        super().__init__(self._connection, str(path.parent))

    def close(self) -> None:
        self._connection.close()
