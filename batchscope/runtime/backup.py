"""Copies a data folder while it is in use. All that it holds is in SQLite files."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from batchscope.runtime import database
from batchscope.schemas.errors import BatchscopeError, NotFound, WrongUsage


def copy(data: Path, target: Path) -> list[Path]:
    """Gives the files that it copied. The target appears whole or not at all."""
    if target.exists() or target.resolve().is_relative_to(data.resolve()):
        raise WrongUsage(target, "it exists, or is inside the data folder", "Name a new folder elsewhere.")
    # The store comes last, so that what leaves a spool meanwhile is in one of the two copies.
    # A worker's cache lies deeper, and is left out: Kafka has its state.
    files = [*data.glob("*/*.sqlite"), *data.glob("*.sqlite")]
    if not files:
        raise NotFound(data, "there is no data here that this user may read", "Name the data folder with --data.")
    try:
        with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
            made = Path(scratch) / "copy"
            for file in files:
                _copy_file(file, made / file.relative_to(data))
            shutil.copymode(data, made)
            made.rename(target)
    except (OSError, sqlite3.Error) as error:
        raise BatchscopeError(
            target, f"the copy failed ({error})", "Check its parent folder and the free space."
        ) from error
    return files


def _copy_file(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with closing(database.connect(file, read_only=True)) as source, closing(sqlite3.connect(target)) as copied:
        # In one step, which reads one moment of the file and holds up no writer.
        source.backup(copied)
    shutil.copymode(file, target)
