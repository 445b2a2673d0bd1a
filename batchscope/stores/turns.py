"""Long upkeep, a moment at a time, so that new data does not wait for it."""

import time
from collections.abc import Callable, Iterator

TURN_SECONDS = 1.0


class InTurns:
    def __init__(self, work: Callable[[], Iterator[None]]) -> None:
        self._work = work
        self._steps: Iterator[None] | None = None

    def go_on(self) -> bool:
        """Says whether the work has ended. Then, as after a failure, the next call begins it anew."""
        steps, self._steps = self._steps or self._work(), None
        deadline = time.monotonic() + TURN_SECONDS
        for _ in steps:
            if time.monotonic() > deadline:
                self._steps = steps
                return False
        return True
