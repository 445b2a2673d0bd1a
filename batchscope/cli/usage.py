"""`usage`."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from batchscope.cli import job_filters as filters
from batchscope.cli import options
from batchscope.cli.output import Column, Format, FormatOption, print_rows, say


class Period(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    YEAR = "year"


def usage(
    by: Annotated[
        list[str] | None,
        Option(metavar="K,K", help="Any of user, account, group, partition, qos, cluster, scheduler and status."),
    ] = None,
    period: Annotated[Period | None, Option(help="Give a row for each calendar period.")] = None,
    start: Annotated[
        str | None, Option(metavar="T", help="Such as 2026-03, 2026-03-01 or 7d.  [default: the last 30 days]")
    ] = None,
    end: Annotated[str | None, Option(metavar="T", help="Up to this time, and without it.  [default: now]")] = None,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="Of the periods and of dates, such as Europe/Berlin.  [default: UTC]")
    ] = None,
    user: Annotated[str | None, Option(metavar="NAME", help="Only this user's jobs.")] = None,
    account: filters.Account = None,
    group: filters.Group = None,
    partition: filters.Partition = None,
    qos: filters.Qos = None,
    status: filters.Status = None,
    scheduler: filters.Scheduler = None,
    cluster: filters.InCluster = None,
    form: FormatOption = Format.TABLE,
    server: options.Server = None,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Total the hours that jobs held and wasted.

    \b
    batchscope usage --by account,user --period month --timezone Europe/Berlin
    """
    from batchscope.query import asking, statistics
    from batchscope.query.jobs.selection import Selection
    from batchscope.query.usage import FIGURES, UsageQuestion

    settings = options.start_asking(config, server, data, elasticsearch, prefix=prefix)
    question = UsageQuestion(
        by=tuple(statistics.parse_by(by or ())),
        period=period.value if period else None,
        start=start,
        end=end,
        timezone=timezone or settings.timezone,
        jobs=Selection(
            user=user,
            account=account,
            group=group,
            partition=partition,
            qos=qos,
            status=status,
            scheduler=scheduler,
            cluster=cluster,
        ),
    )
    with asking.answers(settings) as answers:
        found = answers.usage(question)
        span = f"Usage from {_brief(found.start)} to {_brief(found.end)}, in {found.timezone}."
        if form == Format.TABLE:
            print(span)
            count = _print_table(list(found.rows), found.by, question.period)
        else:
            count = print_rows([Column(name) for name in ("time", *found.by, *FIGURES)], found.rows, form)
            say(span)
    for note in found.notes if count else ["No job held anything in that span.", *found.notes]:
        say(note)


def _brief(moment: str) -> str:
    return moment[:16].replace("T", " ").removesuffix(" 00:00")


def _print_table(rows: list[dict[str, Any]], by: Sequence[str], period: str | None) -> int:
    from batchscope.cli.job_text import print_table
    from batchscope.query import usage_views
    from batchscope.query.jobs.report import ENERGY_LEAVES_OUT

    print_table(usage_views.table(rows, by, period), text_columns=bool(period) + len(by), indent="")
    if metered := sum((row["energy_measured_share"] or 0) * (row["core_hours"] or 0) for row in rows):
        share = metered / sum(row["core_hours"] or 0 for row in rows)
        say(f"Energy is known for {share:.0%} of the core-hours. {ENERGY_LEAVES_OUT}")
    if incomplete := sum(row["incomplete_runs"] for row in rows):
        say(f"The records of {incomplete:,} runs do not say all that they held, so some totals may be too low.")
    return len(rows)
