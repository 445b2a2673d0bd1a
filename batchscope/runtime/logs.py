"""Logs go to stderr, a line each."""

import json
import logging
import sys
from datetime import UTC, datetime
from functools import cache


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure(level: str, form: str) -> None:
    # A service's lines need their time. A person at a terminal has no use for it.
    pattern = "%(message)s" if sys.stderr.isatty() else "%(asctime)s %(levelname)s %(message)s"
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines() if form == "json" else logging.Formatter(pattern))
    # Libraries retell, with tracebacks, the outages that batchscope reports in one line.
    logging.basicConfig(handlers=[handler], level=logging.INFO if level == "debug" else logging.CRITICAL, force=True)
    logging.getLogger("batchscope").setLevel(level.upper())
    logging.captureWarnings(form == "json")


@cache
def once(line: str) -> None:
    logging.getLogger("batchscope").info("%s", line)


def last_words(line: str) -> None:
    """Why the command failed: a bare line, unless a program reads the log."""
    if any(isinstance(handler.formatter, _JsonLines) for handler in logging.getLogger().handlers):
        logging.getLogger("batchscope").error("%s", line)
    else:
        print(line, file=sys.stderr)
