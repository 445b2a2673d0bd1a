"""The demo's data folder. Each demo starts from an empty store, and removes none but an earlier demo's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from batchscope.runtime.database import DISK_FIX, STORE_FILE, folder_lock
from batchscope.schemas.errors import BatchscopeError

# Empty while a demo writes, and then the stamp of the store as the demo left it.
MARK_FILE = "made-by-demo"


@contextmanager
def emptied(folder: Path) -> Iterator[None]:
    store, mark = folder / STORE_FILE, folder / MARK_FILE
    with folder_lock(folder, "another batchscope command"):
        try:
            if store.exists() and not (mark.exists() and mark.read_text(errors="replace") in ("", _stamp(store))):
                cause = "it holds data that the demo did not put there"
                raise BatchscopeError(folder, cause, "Give the demo another folder with --data, or delete this one.")
            mark.write_text("")
            for suffix in ("", "-wal", "-shm"):
                (folder / f"{STORE_FILE}{suffix}").unlink(missing_ok=True)
        except OSError as error:
            raise BatchscopeError(folder, f"cannot write there ({error.strerror})", DISK_FIX) from error
    try:
        yield
    finally:
        if store.exists():
            mark.write_text(_stamp(store))


def _stamp(store: Path) -> str:
    status = store.stat()
    return f"{status.st_size} {status.st_mtime_ns}"
