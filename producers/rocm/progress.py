"""A progress bar on stderr, only where that is a terminal."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Call the result with the dispatches done and their total. Until then the bar only pulses."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    terminal = sys.stderr
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), "dispatches"
    handlers = [handler for handler in logging.root.handlers if isinstance(handler, logging.StreamHandler)]
    handlers = [handler for handler in handlers if handler.stream is terminal]
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(label, total=None)
        # rich has put in a stderr that prints above the bar.
        for handler in handlers:
            handler.setStream(sys.stderr)
        try:
            yield lambda done, total: progress.update(task, completed=done, total=total)
        finally:
            for handler in handlers:
                handler.setStream(terminal)
