"""`batchscope fifemon`, `fifemon-jobs` and `fifemon-slots`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from batchscope.cli import options
from batchscope.schemas.errors import WrongUsage

Once = Annotated[bool, Option("-1", "--once", help="Poll once and exit.")]

# Fifemon has these built in, and a site's dashboards read the paths that they give.
DEFAULTS = {"sites_by_resource": ("FNAL",), "home_site": "Fermigrid", "poll_attempts": 4, "poll_retry_seconds": 30}


def fifemon(
    files: Annotated[list[Path], Argument(metavar="CONFIG...", help="Fifemon's INI files. Later ones override.")],
    test: Annotated[bool, Option("-t", "--test", help="Print the points of one poll, and send nothing.")] = False,
    once: Once = False,
    elasticsearch: Annotated[
        str | None, Option(metavar="URL", help="Keep the indices fifemon-jobs and fifemon-slots filled there.")
    ] = None,
    job_constraint: Annotated[str | None, Option(metavar="EXPR", help="Index only the jobs that match.")] = None,
    slot_constraint: Annotated[str | None, Option(metavar="EXPR", help="Index only the slots that match.")] = None,
    config: options.Config = None,
) -> None:
    """Poll a pool as Fifemon's own configuration says."""
    from batchscope.fifemon import probe
    from batchscope.fifemon.ini import Ini
    from batchscope.fifemon.records import Records

    others = options.start_service(config, DEFAULTS, elasticsearch=elasticsearch)
    configured = probe.configure(Ini(files), others, test=test, once=once)
    records = None
    if others.elasticsearch:
        records = Records(
            configured.settings,
            {"jobs": ("--job-constraint", job_constraint), "slots": ("--slot-constraint", slot_constraint)},
        )
    elif job_constraint or slot_constraint:
        raise WrongUsage("fifemon", "constraints choose only what is indexed", "Also give --elasticsearch URL.")
    if not configured.once:
        options.answer_probes(others)
    probe.run(configured, records)
    options.finish(service=not configured.once)


def _record_script(section: Literal["jobs", "slots"], script: str) -> Callable[..., None]:
    def command(
        pool: Annotated[str | None, Option(metavar="HOST[:PORT]", help="The collector.  [default: localhost]")] = None,
        constraint: Annotated[str | None, Option(metavar="EXPR", help=f"Print only the {section} that match.")] = None,
        interval: Annotated[int, Option(metavar="SECONDS", help="From one poll to the next.")] = 300,
        once: Once = False,
        debug: Annotated[bool, Option("-d", "--debug", help="Log in detail.")] = False,
        config: options.Config = None,
    ) -> None:
        from batchscope.fifemon.records import Printer, Records
        from batchscope.runtime.pump import pump

        log_level = "debug" if debug else None
        settings = options.start_service(config, DEFAULTS, pool=pool, poll_seconds=interval, log_level=log_level)
        records = Records(settings, {section: ("--constraint", constraint)})
        if not once:
            options.answer_probes(settings)
        pump([records.polls(once=once)], Printer(records), settings.publish_seconds)
        options.finish(service=not once)

    command.__doc__ = f"Print {section} as JSON lines, like Fifemon's {script}."
    return command


jobs = _record_script("jobs", "jobstate.py")
slots = _record_script("slots", "slotstate.py")
