"""Stopping on a signal, and waiting out a server that is down."""

import logging
import signal
import threading
from collections.abc import Callable
from typing import TypeVar

from batchscope.runtime import health
from batchscope.schemas.errors import Unavailable

log = logging.getLogger(__name__)

Result = TypeVar("Result")

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 10.0

# Set by SIGTERM or SIGINT. Every loop then finishes the work in hand and returns.
stopping = threading.Event()


def stop_on_signals() -> None:
    def stop(number: int, _frame: object) -> None:
        stopping.set()
        # A second signal ends the process at once. What was not committed is done again at the next start.
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)


def retry_until_available(action: Callable[[], Result]) -> Result:
    """Repeat the action until its server is back, saying so once. Raises Unavailable only if told to stop."""
    pause = FIRST_PAUSE_SECONDS
    with health.NotReady(is_outage=True) as outage:
        while True:
            try:
                result = action()
            except Unavailable as error:
                if stopping.is_set():
                    raise
                if pause == FIRST_PAUSE_SECONDS:
                    log.warning("%s Waiting for it.", error)
                outage.begin(str(error))
                stopping.wait(pause)
                pause = min(pause * 2, LONGEST_PAUSE_SECONDS)
            else:
                if pause > FIRST_PAUSE_SECONDS:
                    log.info("The server is back.")
                return result
