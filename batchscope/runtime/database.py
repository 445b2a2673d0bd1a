"""SQLite files that carry a format version."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from batchscope.schemas.errors import BatchscopeError

# Of every table that any module keeps in such a file. A change to a released one needs a migration.
FORMAT_VERSION = 1
# The data folder's store has the job ledger since format 2, which a writer of format 1 would not keep up.
STORE_FORMAT_VERSION = 2
STORE_FILE = "batchscope.sqlite"
DISK_FIX = "Check its permissions and the free space, or choose another folder with --data."


def connect(path: Path, *, read_only: bool = False) -> sqlite3.Connection:
    """Open or create the file. Writes gather in a transaction until the caller commits."""
    try:
        # The Faust worker and the web server pass a connection from thread to thread, one at a time.
        if read_only:
            database = sqlite3.connect(
                f"{path.resolve().as_uri()}?mode=ro", uri=True, timeout=30, check_same_thread=False
            )
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(path, timeout=30, check_same_thread=False)
        version = database.execute("PRAGMA user_version").fetchone()[0]
        current = STORE_FORMAT_VERSION if path.name == STORE_FILE else FORMAT_VERSION
        if version > current:
            cause = f"it has format {version}, and this release reads up to {current}"
            raise BatchscopeError(path, cause, "Upgrade batchscope.")
        if not read_only:
            database.execute("PRAGMA journal_mode = WAL")
            # A power cut can then undo the last transactions, positions included, but cannot tear one.
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute(f"PRAGMA user_version = {current}")
    except (OSError, sqlite3.Error) as error:
        raise BatchscopeError(path, f"cannot open it ({error})", DISK_FIX) from error
    return database


@contextmanager
def folder_lock(folder: Path, rival: str) -> Iterator[None]:
    """Admits one writer to a folder. The lock dies with its process."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise BatchscopeError(folder, f"cannot write there ({error.strerror})", DISK_FIX) from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            fix = "Wait for it to end, or give this one its own folder with --data."
            raise BatchscopeError(folder, f"{rival} is using it", fix) from error
        yield


class Positions:
    """How far each source, or each topic, has been read."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE IF NOT EXISTS positions (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID")

    def get(self, key: str) -> str | None:
        row = self._database.execute("SELECT value FROM positions WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def put(self, key: str, value: str) -> None:
        self._database.execute("INSERT OR REPLACE INTO positions VALUES (?, ?)", (key, value))
