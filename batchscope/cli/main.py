"""The `batchscope` command."""

import io
import os
import sqlite3
import sys
from contextlib import suppress
from typing import Annotated

import typer

from batchscope.cli import (
    alerts,
    backup,
    consume,
    dashboards,
    demo,
    doctor,
    fifemon,
    gpu,
    host,
    jobs,
    options,
    process,
    produce,
    query,
    refill,
    repair,
    run,
    serve,
    setup,
    topics,
    usage,
)
from batchscope.runtime.logs import last_words
from batchscope.schemas.errors import BatchscopeError, WrongUsage

app = options.group("Per-minute monitoring of HTCondor and Slurm clusters. Start with `batchscope demo`.")
for command in (demo.demo, run.run, query.query, query.metrics, process.process, topics.topics, topics.tail):
    app.command()(command)
app.command()(jobs.jobs)
app.command()(jobs.job)
app.command()(jobs.size)
app.command()(usage.usage)
app.command()(alerts.alerts)
app.command()(serve.serve)
app.command()(setup.setup)
app.command()(repair.repair)
app.command()(backup.backup)
app.command()(fifemon.fifemon)
app.command("fifemon-jobs")(fifemon.jobs)
app.command("fifemon-slots")(fifemon.slots)
app.command("dead-letters")(topics.dead_letters)
app.add_typer(doctor.app, name="doctor")
app.add_typer(dashboards.app, name="dashboards")
app.add_typer(gpu.app, name="gpu")
produce.app.command()(host.host)
app.add_typer(produce.app, name="produce")
app.add_typer(consume.app, name="consume")
app.add_typer(refill.app, name="refill")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"batchscope {version('batchscope')}")
        raise typer.Exit


@app.callback()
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
        app(prog_name="batchscope")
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
