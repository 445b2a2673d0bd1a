"""The `batchscope` command."""

import io
import os
import sqlite3
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from batchscope.cli import options
from batchscope.runtime.logs import last_words
from batchscope.schemas.errors import BatchscopeError, WrongUsage

# Each command's module in this package, and its function or its group there.
COMMANDS = {
    "demo": "demo.demo",
    "run": "run.run",
    "query": "query.query",
    "metrics": "query.metrics",
    "process": "process.process",
    "topics": "topics.topics",
    "tail": "topics.tail",
    "jobs": "jobs.jobs",
    "job": "jobs.job",
    "size": "jobs.size",
    "usage": "usage.usage",
    "alerts": "alerts.alerts",
    "serve": "serve.serve",
    "setup": "setup.setup",
    "repair": "repair.repair",
    "backup": "backup.backup",
    "fifemon": "fifemon.fifemon",
    "fifemon-jobs": "fifemon.jobs",
    "fifemon-slots": "fifemon.slots",
    "dead-letters": "topics.dead_letters",
    "doctor": "doctor.app",
    "dashboards": "dashboards.app",
    "gpu": "gpu.app",
    "produce": "produce.app",
    "consume": "consume.app",
    "refill": "refill.app",
}


def application(first: str | None = None) -> typer.Typer:
    """All the commands or, since making them takes a while, those that a line which begins with `first` needs."""
    app = options.group("Per-minute monitoring of HTCondor and Slurm clusters. Start with `batchscope demo`.")
    app.callback()(_common)
    for name in [first] if first and first in COMMANDS else COMMANDS:
        module, _, member = COMMANDS[name].partition(".")
        command = getattr(import_module(f"batchscope.cli.{module}"), member)
        is_group = isinstance(command, typer.Typer)
        if first in ("-h", "--help"):
            # The list of commands shows no flags.
            app.command(name, help=command.info.help if is_group else command.__doc__)(lambda: None)
        elif is_group:
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"batchscope {version('batchscope')}")
        raise typer.Exit


def _common(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def _exit_at_once(status: int) -> None:
    """A failure can leave Kafka clients open, and one that calls back into a dying interpreter crashes it."""
    with suppress(OSError):
        sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def main() -> None:
    # Nothing here multiplies matrices, and numpy's idle pool of threads costs memory on every compute node.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What the locale cannot show is escaped, as it is on stderr.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        application(next(iter(sys.argv[1:]), None))(prog_name="batchscope")
    except BatchscopeError as error:
        last_words(str(error))
        _exit_at_once(2 if isinstance(error, WrongUsage) else 1)
    except UnicodeEncodeError as error:
        # Python hands over the bytes of an argument or a file's name that it cannot decode as halves of characters.
        if error.encoding != "utf-8":
            raise
        text = error.object[max(0, error.start - 40) : error.end + 40]
        last_words(f"{text!a}: it is not text in this locale. Set LC_ALL=C.UTF-8, and give names in UTF-8.")
        sys.exit(1)
    except MemoryError:
        last_words("batchscope: it ran out of memory. Allow it more, or give it the input in parts.")
        sys.exit(1)
    except sqlite3.OperationalError as error:
        last_words(f"The data folder: {error}. Check its permissions and the free space.")
        sys.exit(1)
