"""Follows a history or epoch file as HTCondor appends to it and rotates it."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from batchscope.producers.condor import long_format
from batchscope.producers.condor.classads import Attributes, ClassAd
from batchscope.producers.condor.history import records
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Idle, Item, Position, SavedPosition, Source

log = logging.getLogger(__name__)

LOOK_SECONDS = 2.0
ADS_PER_POSITION = 1000
# Enough for a whole record, and so for a job id. A file is known by its start, since inodes are reused.
HEAD_BYTES = 65_536
_ROTATED = re.compile(r"\.(\d{8}T\d{6}|\d{1,3}|old)")


class Mark(NamedTuple):
    offset: int
    head: str


def follow(path: Path, settings: Settings, saved: SavedPosition, *, once: bool) -> Source:
    """The first look also reads the rotated files beside it, oldest first."""
    key = f"condor-history-file:{settings.cluster}:{os.fsencode(path.absolute()).decode(errors='replace')}"
    mark, reported = _restored(key, saved), None
    while True:
        try:
            with ExitStack() as stack:
                for file in _unread(_open_all(path, stack), mark, path):
                    for item in _read_on(file, settings, once):
                        if isinstance(item, Mark):
                            mark = item
                            yield Position(key, msgspec.json.encode(mark).decode())
                        else:
                            yield item
            reported = None
        except (OSError, BadInput) as error:
            if isinstance(error, OSError):
                fix = "Check the path and its permissions; `condor_config_val HISTORY` prints the schedd's."
                error = BadInput(error.filename or path, f"cannot read it ({error.strerror})", fix)
            if str(error) != reported:
                reported = str(error)
                yield refusal(error)
        if once:
            return
        yield Idle(LOOK_SECONDS)


def _restored(key: str, saved: SavedPosition) -> Mark | None:
    try:
        return msgspec.json.decode(saved(key) or "null", type=Mark | None)
    except msgspec.DecodeError:
        log.warning("The saved position %s is damaged, so that history is read again from its start.", key)
        return None


def _open_all(path: Path, stack: ExitStack) -> list[IO[bytes]]:
    """Oldest first. The current file is opened before the rest are listed, so that no rotation slips between."""
    current: list[IO[bytes]] = []
    # After a rotation there is no current file until the next job ends.
    with suppress(FileNotFoundError):
        current.append(stack.enter_context(path.open("rb")))
    rotated: list[IO[bytes]] = []
    for other in sorted(path.parent.iterdir()):
        if other.name.startswith(path.name) and _ROTATED.fullmatch(other.name, len(path.name)):
            with suppress(FileNotFoundError):
                rotated.append(stack.enter_context(other.open("rb")))
    rotated.sort(key=lambda file: os.fstat(file.fileno()).st_mtime_ns)
    if any(os.path.sameopenfile(file.fileno(), other.fileno()) for file in current for other in rotated):
        return rotated
    return rotated + current or [stack.enter_context(path.open("rb"))]


def _unread(files: list[IO[bytes]], mark: Mark | None, path: Path) -> list[IO[bytes]]:
    """The file that the mark is in, wound to it, and the later ones."""
    if mark is None:
        return files
    for number, file in reversed(list(enumerate(files))):
        if _mark(file, mark.offset) == mark and os.fstat(file.fileno()).st_size >= mark.offset:
            file.seek(mark.offset)
            return files[number:]
    log.debug("%s: the file that was being read is gone, so all that are there are read.", path)
    return files


def _mark(file: IO[bytes], offset: int) -> Mark:
    return Mark(offset, hashlib.sha256(os.pread(file.fileno(), min(offset, HEAD_BYTES), 0)).hexdigest()[:32])


def _read_on(file: IO[bytes], settings: Settings, once: bool) -> Iterator[Item | Mark]:
    start = file.tell()
    found = long_format.banner_ads(file, settings.secret_attributes)
    failure: OSError | None = None

    # One at a time: holding a page of parsed ads makes work for the garbage collector, and overflows the CPU's cache.
    def page(first: tuple[Attributes, str, int]) -> Iterator[tuple[ClassAd, bool]]:
        nonlocal start, failure
        try:
            for attributes, banner, end in chain([first], islice(found, ADS_PER_POSITION - 1)):
                start = end
                yield ClassAd(attributes), "RunInstanceId=" in banner
        except OSError as error:
            # The page still gets its mark. Otherwise every look would send it again, up to the same bad place.
            failure = error

    for first in found:
        # This uses up the page, so `start` is then past exactly the ads that have gone out.
        yield from records.batches(page(first), settings)
        yield _mark(file, start)
    if failure:
        raise failure
    # A follower gives the first record time to be finished.
    if not start and file.tell() > (0 if once else HEAD_BYTES):
        fix = "Name the schedd's own HISTORY or JOB_EPOCH_HISTORY file. Give any other file of ads as a plain argument."
        raise BadInput(file.name, "it has no record that ends in a *** line", fix)
