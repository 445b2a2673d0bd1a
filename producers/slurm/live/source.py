"""The listener as a source: its threads fill the spool, and the pump's thread empties it."""

import time
from collections.abc import Iterator
from contextlib import closing

from batchscope.producers.slurm.live import lines
from batchscope.producers.slurm.live.series import Round
from batchscope.producers.slurm.live.server import QUIET_SECONDS, SLURM_ONLY, serving
from batchscope.producers.slurm.live.spool import Request, Spool
from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas import samples
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.stream import Idle, Position, SavedPosition, Source

FOLDER = "slurm-spool"
POSITION = "slurm-spool"
# About a second's work, and what a crash can cause to be sent twice.
ROUND_BYTES = 4 * 2**20
IDLE_SECONDS = 1.0


def listen(settings: Settings, saved: SavedPosition) -> Source:
    """It is answering when this returns, and until the source is closed."""
    source = _listen(settings, saved)
    next(source)
    return source


def _listen(settings: Settings, saved: SavedPosition) -> Source:
    folder = settings.data / FOLDER
    with (
        database.folder_lock(folder, "another listener"),
        closing(Spool(folder / "spool.sqlite", settings.slurm_spool_megabytes * 2**20)) as spool,
        serving(settings, spool.append),
    ):
        yield Idle(0)
        refusals = _Refusals()
        while True:
            if requests := spool.oldest(ROUND_BYTES):
                yield from _forward(requests, spool, refusals, settings, saved)
            else:
                if spool.due(time.time(), 1):
                    spool.append("", b"")  # time passes only with requests, so that a replay sees it pass alike
                yield Idle(IDLE_SECONDS)


def _forward(
    requests: list[Request], spool: Spool, refusals: "_Refusals", settings: Settings, saved: SavedPosition
) -> Source:
    # 1. Work on a copy of the state. After a crash, the same requests meet the same state again.
    work = Round(spool, settings)
    work.end_silent_series(requests[0].received)
    for request in requests:
        work.add_request(_good_lines(request, refusals), request.received)
    # 2. Hand over the samples, and wait until they are safe.
    yield from refusals.take()
    for family, series in work.samples.items():
        yield from samples.batches(family, sorted(series, key=samples.reporter))
    position = Position(POSITION, str(requests[-1].number))
    yield position
    yield Idle(0)
    while saved(POSITION) != position.value:
        yield Idle(IDLE_SECONDS)
    # 3. Only now drop the requests and keep the state.
    spool.settle(requests[-1].number, work.changes)


def _good_lines(request: Request, refusals: "_Refusals") -> Iterator[lines.Line]:
    latest = request.received + samples.MAX_SECONDS_AHEAD
    for number, line in enumerate(request.body.splitlines(), 1):
        if line.strip():
            try:
                yield lines.parse(line, latest)
            except lines.BadLine as error:
                refusals.add(request, number, line, str(error))


class _Refusals:
    """One dead letter for each cause in a while, as a faulty node repeats its fault in every request."""

    def __init__(self) -> None:
        self._letters: list[DeadLetter] = []
        self._reported_at: dict[str, float] = {}
        self._unreported: dict[str, int] = {}

    def add(self, request: Request, number: int, line: bytes, cause: str) -> None:
        if request.received < self._reported_at.get(cause, 0) + QUIET_SECONDS:
            self._unreported[cause] = self._unreported.get(cause, 0) + 1
            return
        self._reported_at[cause] = request.received
        reason = f"{cause}: {line[:160].decode(errors='replace')!r}"
        if others := self._unreported.pop(cause, 0):
            reason += f", like {others:,} more since the last report"
        fix = "Check that node's clock." if cause == lines.MISDATED else SLURM_ONLY
        place = f"request from {request.sender}, line {number}"
        self._letters.append(DeadLetter(place, reason, fix, int(request.received)))

    def take(self) -> list[DeadLetter]:
        letters, self._letters = self._letters, []
        return letters
