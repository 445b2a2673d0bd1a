"""Logs go to stderr, a line each."""

import logging
import sys


def configure(level: str) -> None:
    # A service's lines need their time. A person at a terminal has no use for it.
    pattern = "%(message)s" if sys.stderr.isatty() else "%(asctime)s %(levelname)s %(message)s"
    # Libraries retell, with tracebacks, the outages that batchscope reports in one line.
    logging.basicConfig(format=pattern, level=logging.INFO if level == "debug" else logging.CRITICAL, force=True)
    logging.getLogger("batchscope").setLevel(level.upper())
