"""Whether this process is alive, which a restart would cure, and whether it is ready, which it would not."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from batchscope.schemas.errors import BatchscopeError

CHECK_SECONDS = 5


@dataclass(eq=False)
class Loop:
    name: str
    # How long it sleeps between turns.
    rests_seconds: float = 0
    progressed_at: float = field(default_factory=time.monotonic)

    def progress(self) -> None:
        self.progressed_at = time.monotonic()


@dataclass(eq=False)
class NotReady:
    """A reason not to be ready, from `begin` until `end` or the end of its `with` block."""

    is_outage: bool = False
    reason: str = ""

    def begin(self, reason: str) -> "NotReady":
        self.reason = reason
        _not_ready.add(self)
        return self

    def end(self) -> None:
        if self.is_outage and self in _not_ready:
            for loop in list(_loops):
                loop.progress()
        _not_ready.discard(self)

    def __enter__(self) -> "NotReady":
        return self

    def __exit__(self, *_: object) -> None:
        self.end()


# Other threads change these, so they are copied before they are gone through.
_loops: set[Loop] = set()
_not_ready: set[NotReady] = set()
# asyncio hands it on to the tasks and threads that a loop starts.
_current: ContextVar[Loop | None] = ContextVar("loop", default=None)


@contextmanager
def watched(loop: Loop) -> Iterator[Loop]:
    """For the length of the block, the loop must keep making progress."""
    _loops.add(loop)
    try:
        with working_for(loop):
            yield loop
    finally:
        _loops.discard(loop)


@contextmanager
def working_for(loop: Loop) -> Iterator[None]:
    token = _current.set(loop)
    try:
        yield
    finally:
        _current.reset(token)


def progress() -> None:
    """Says that the loop which the caller works for has got a step further."""
    if loop := _current.get():
        loop.progress()


def keep_checking(check: Callable[[], object]) -> None:
    """Asks a server in the background, for as long as the process lives. A failure counts as an outage."""

    def repeat() -> None:
        outage = NotReady(is_outage=True)
        while True:
            try:
                check()
            except BatchscopeError as error:
                outage.begin(str(error))
            else:
                outage.end()
            time.sleep(CHECK_SECONDS)

    threading.Thread(target=repeat, name="check", daemon=True).start()


def is_waiting_for_server() -> bool:
    return any(state.is_outage for state in list(_not_ready))


def seconds_since_progress() -> dict[str, float]:
    now = time.monotonic()
    return {loop.name: max(0.0, now - loop.progressed_at - loop.rests_seconds) for loop in list(_loops)}


def why_not_alive(stuck_seconds: float) -> list[str]:
    if is_waiting_for_server():
        return []
    idle = sorted(seconds_since_progress().items())
    return [f"{name} has made no progress for {seconds:.0f} s" for name, seconds in idle if seconds > stuck_seconds]


def why_not_ready(stuck_seconds: float) -> list[str]:
    reasons = sorted({state.reason for state in list(_not_ready)}) + why_not_alive(stuck_seconds)
    return reasons or ([] if _loops else ["starting or stopping"])
