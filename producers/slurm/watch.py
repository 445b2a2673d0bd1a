"""Follows profile folders by polling, as a network file system sends no notice of what other hosts write.

While the process lives, a file is new or changed by comparison with what was seen of it, and no clock is involved.
A pass looks at the new names, the unfinished files, the files read lately, and a small share of all the others, since
a requeued job overwrites its file and leaves the folder unchanged.

Between processes, a folder's old files are summed up in one change time (ctime), which unlike the modification time
cannot be copied with a file. When in doubt a file is read again, which changes no result.
"""

import logging
import math
import os
import stat
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from batchscope.producers.slurm import files
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Idle, Position, SavedPosition, Source

log = logging.getLogger(__name__)

PASS_SECONDS = 10.0
# A sweep looks at every file of a folder once, spread over at most this many passes.
SWEEP_PASSES = 1000
# A folder is listed at most this fast on average, so a very large one is not listed on each pass.
LISTED_PER_SECOND = 5000
# NFS clients keep a folder's attributes and names for up to a minute, and some servers' times have whole seconds.
CACHE_SECONDS = 90
# Allows for those caches, and for the clocks of several writers.
SETTLE_SECONDS = 600
MAX_RECENT = 200
FILES_PER_POSITION = 500

# Size, modification time and change time.
Stamp = tuple[int, float, float]


class Mark(msgspec.Struct):
    """What is saved of a folder."""

    inode: int = 0
    # Each file that last changed at or before this time, by the file system's clock, is dealt with or is named below.
    done_until: float = 0
    # The next `done_until`, and when by our clock it was seen. It holds after a sweep that starts well after that.
    candidate: tuple[float, float] | None = None
    recent: dict[str, Stamp] = {}
    unfinished: set[str] = set()
    inaccessible: set[str] = set()


def watch(folders: Sequence[Path], settings: Settings, saved: SavedPosition, *, once: bool) -> Source:
    """The `.h5` files in and below these folders, each when it is finished and again whenever it changes."""
    roots = [Folder(path, settings, saved) for path in dict.fromkeys(folder.absolute() for folder in folders)]
    while True:
        for root in roots:
            yield from root.look()
        if once:
            if waiting := sum(root.count_unfinished() for root in roots):
                log.info("Unfinished profiles left for later: %d.", waiting)
            return
        yield Idle(PASS_SECONDS)


class Folder:
    def __init__(self, path: Path, settings: Settings, saved: SavedPosition, root: Path | None = None) -> None:
        self._root = root or path
        self._path, self._settings, self._saved = path, settings, saved
        self._key = f"slurm-folder:{settings.cluster}:{os.fsencode(path).decode(errors='replace')}"
        self._last_saved = saved(self._key)
        self._mark = _decoded(self._last_saved)
        self._children: dict[str, Folder] = {}
        # The hash of each name's stamp, which takes a fifth of the memory. None for what is no profile.
        self._known: dict[str, int | None] = {}
        self._locked: set[str] = set()
        self._newest = 0.0
        self._unswept: list[str] = []
        self._sweep_started = 0.0
        self._stamp: Stamp | None = None
        self._stamp_seen = 0.0
        self._listed: float | None = None
        self._failing = False

    def count_unfinished(self) -> int:
        return len(self._mark.unfinished) + sum(child.count_unfinished() for child in self._children.values())

    def look(self) -> Source:
        try:
            yield from self._look_at_files(time.time())
            self._failing = False
        except OSError as error:
            if not self._failing:
                fix = "Check the path. Slurm's folders are private to each user, so reading them all takes root."
                yield refusal(BadInput(self._path, f"cannot watch it ({error.strerror})", fix))
            # Whatever was under way, the next look starts from the mark.
            self._failing, self._listed, self._known = True, None, {}
            return
        for child in list(self._children.values()):
            yield from child.look()

    def _look_at_files(self, now: float) -> Source:
        status = self._path.stat()
        if status.st_ino != self._mark.inode:
            self._mark, self._known, self._listed = Mark(status.st_ino), {}, None
        is_first = self._listed is None
        starts_sweep = not self._unswept or is_first
        new = self._new_names(status, now, force=starts_sweep)
        mark = self._mark
        if starts_sweep:
            self._unswept, self._sweep_started = [] if is_first else list(self._known), now
        share = math.ceil(len(self._known) / SWEEP_PASSES) + 4
        swept, self._unswept[-share:] = self._unswept[-share:], []

        changed = sorted(self._changed({*new, *mark.unfinished, *mark.recent, *swept}, is_first, now))
        for count, (changed_at, name, stamp) in enumerate(changed, 1):
            yield from self._read(name, stamp, now)
            if is_first and count % FILES_PER_POSITION == 0:
                # A backlog is read oldest first, so that a restart need not begin it again.
                safe = min(math.nextafter(changed_at, 0), min(self._newest, now) - SETTLE_SECONDS)
                mark.done_until = max(mark.done_until, safe)
                yield from self._position()
        if not self._unswept:
            self._finish_sweep()
        yield from self._position()

    def _new_names(self, status: os.stat_result, now: float, force: bool) -> list[str]:
        if _stamp_of(status) != self._stamp:
            self._stamp, self._stamp_seen = _stamp_of(status), now
        if self._listed is not None and not force:
            is_settled = self._listed > self._stamp_seen + CACHE_SECONDS
            if is_settled or 0 <= now - self._listed < len(self._known) / LISTED_PER_SECOND:
                return []
        names = set(os.listdir(self._path))  # noqa: PTH208 (a million Path objects take seconds)
        self._listed = now
        for name in [name for name in self._known if name not in names]:
            self._forget(name)
        self._mark.inaccessible &= names
        return [name for name in names if name not in self._known]

    def _changed(self, names: set[str], is_first: bool, now: float) -> Iterator[tuple[float, str, Stamp]]:
        mark = self._mark
        for name in names:
            try:
                status = os.lstat(f"{self._path}/{name}")
            except FileNotFoundError:
                self._forget(name)
                continue
            if not _is_profile(name, status):
                self._known[name] = None
                if stat.S_ISDIR(status.st_mode) and not name.startswith(".") and name not in self._children:
                    self._children[name] = Folder(self._path / name, self._settings, self._saved, self._root)
                continue
            stamp = _stamp_of(status)
            self._newest = max(self._newest, status.st_ctime)
            if is_first:
                is_done = status.st_ctime <= mark.done_until or mark.recent.get(name) == stamp
                is_due = not is_done or name in mark.unfinished or name in mark.inaccessible
            else:
                is_overdue = name in mark.unfinished and self._is_overdue(stamp, now)
                is_due = self._known.get(name) != hash(stamp) or name in self._locked or is_overdue
            self._known[name] = hash(stamp)
            if is_due:
                yield status.st_ctime, name, stamp

    def _is_overdue(self, stamp: Stamp, now: float) -> bool:
        return now - stamp[1] > self._settings.horizon_seconds

    def _read(self, name: str, stamp: Stamp, now: float) -> Source:
        """The stamp was taken before the reading, so a change during it is seen by the next pass."""
        mark = self._mark
        was_inaccessible = name in mark.inaccessible
        self._forget(name)
        self._known[name] = hash(stamp)
        try:
            yield from files.batches(self._path / name, self._settings, self._root)
        except files.Unfinished as error:
            if not self._is_overdue(stamp, now):
                mark.unfinished.add(name)
                if isinstance(error, files.Locked):
                    self._locked.add(name)
                return
            cause = f"it never finished, and is older than horizon_days; {error.cause}"
            yield refusal(BadInput(error.place, cause, "Delete it if its job has ended. It is read if it changes."))
        except files.Inaccessible as error:
            mark.inaccessible.add(name)
            self._known[name] = None  # so that each sweep tries again
            if not was_inaccessible:
                yield refusal(error)
            return
        except BadInput as error:
            yield refusal(error)
        mark.recent[name] = stamp
        if len(mark.recent) > MAX_RECENT:
            del mark.recent[next(iter(mark.recent))]

    def _forget(self, name: str) -> None:
        for names in (self._mark.unfinished, self._mark.inaccessible, self._locked):
            names.discard(name)
        for by_name in (self._known, self._children, self._mark.recent):
            by_name.pop(name, None)

    def _finish_sweep(self) -> None:
        mark = self._mark
        if mark.candidate and self._sweep_started >= mark.candidate[1] + SETTLE_SECONDS:
            mark.done_until, mark.candidate = max(mark.done_until, mark.candidate[0]), None
            mark.recent = {name: stamp for name, stamp in mark.recent.items() if stamp[2] > mark.done_until}
        now = time.time()
        if mark.candidate is None and self._newest > mark.done_until:
            # One file from a writer whose clock is far ahead must not hide those that come after it.
            mark.candidate = (min(self._newest, now), now)

    def _position(self) -> Iterator[Position]:
        value = msgspec.json.encode(self._mark, order="deterministic").decode()
        if value != self._last_saved:
            self._last_saved = value
            yield Position(self._key, value)


def _is_profile(name: str, status: os.stat_result) -> bool:
    # Links are not followed, since users own these folders and the reader is often root.
    # A name that is not valid text cannot be saved, and is none of Slurm's.
    return stat.S_ISREG(status.st_mode) and name.endswith(".h5") and not name.startswith(".") and name.isprintable()


def _stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime, status.st_ctime


def _decoded(value: str | None) -> Mark:
    try:
        return msgspec.json.decode(value or "{}", type=Mark)
    except msgspec.DecodeError:
        return Mark()
