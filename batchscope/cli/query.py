"""`query` and `metrics`."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from batchscope.cli import options
from batchscope.cli.output import Column, Format, FormatOption, Row, print_rows, say
from batchscope.query import times

if TYPE_CHECKING:
    from batchscope.query.statistics import Result


def query(
    context: Context,
    metric: Annotated[str, Argument(metavar="METRIC", help="A name from `batchscope metrics`.")],
    where: Annotated[
        list[str] | None, Option(metavar="K=V", help="Keep only this value of a dimension. Repeat it for more.")
    ] = None,
    by: Annotated[list[str] | None, Option(metavar="K,K", help="Give a row per value of these dimensions.")] = None,
    period: Annotated[str, Option(metavar="SECONDS", help="A row's length: a multiple of 60, or 5m, 1h, 1d.")] = "60",
    start: Annotated[
        str | None, Option(metavar="T", help="ISO 8601 (UTC without a zone), Unix seconds, or 2h for two hours ago.")
    ] = None,
    end: Annotated[str | None, Option(metavar="T", help="Up to this time, and without it.")] = None,
    form: FormatOption = Format.TABLE,
    server: options.Server = None,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Show a metric's statistics over time.

    \b
    batchscope query task.rss_bytes --where job=103 --by step,task --period 5m
    """
    from batchscope.query import asking, statistics

    settings = options.start_asking(config, server, data, elasticsearch, prefix=prefix)
    for flag, text in (("--period", period), ("--start", start), ("--end", end)):
        if text and times.may_mean_months(text):
            say(f"{flag} {text}: M is read as minutes. For calendar months, see `batchscope usage --period month`.")
    _, described = statistics.describe(metric)
    keys = statistics.parse_by(by or ())
    filters = statistics.parse_where("--where", where or (), "--where job=103")
    source = context.get_parameter_source("period")
    seconds = None if source and source.name == "DEFAULT" else round(times.parse_duration("--period", period))
    first = None if start is None else times.parse_time("--start", start)
    last = None if end is None else times.parse_time("--end", end)

    columns = [Column("time"), *map(Column, keys)]
    columns += [*(Column(name, described.unit) for name in ("min", "avg", "max", "sum")), Column("count")]
    if described.kind == "gauge":
        columns.append(Column("total", described.unit))
    with asking.answers(settings) as answers:
        tier = statistics.tier(metric, seconds, first, answers.minutes_since())
        results = answers.statistics(asking.StatisticsQuestion(metric, filters, keys, tier.period, first, last))
        partial_times: list[int] = []
        count = print_rows(columns, _rows(results, partial_times), form)
    if tier.note:
        say(tier.note)
    if partial_times:
        span = " to ".join(dict.fromkeys(map(times.iso, (partial_times[0], partial_times[-1]))))
        say(f"{metric}: some rows ({span}) may be low, since a daemon did not answer the poll.")
    if not count:
        narrowed = where or start or end
        fix = "Try it without --where, --start and --end." if narrowed else "No input with it has been loaded there."
        say(f"{metric}: no rows in {answers.place}. {fix}")


def metrics(form: FormatOption = Format.TABLE) -> None:
    """List the metrics that `query` knows."""
    from batchscope.query import statistics

    rows = [
        described._asdict() | ({} if form == Format.JSONL else {"dimensions": ",".join(described.dimensions)})
        for described in statistics.list_metrics()
    ]
    print_rows([Column(name) for name in rows[0]], rows, form)


def _rows(results: Iterable["Result"], partial_times: list[int]) -> Iterator[Row]:
    for result in results:
        row: dict[str, object] = {"time": times.iso(result.time), **result.keys}
        row.update(min=result.min, avg=result.avg, max=result.max, sum=result.sum, count=result.count)
        if result.total is not None:
            row["total"] = result.total
        if result.partial:
            row["partial"] = True
            partial_times.append(result.time)
        yield row
