"""`batchscope alerts`."""

import time
from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from batchscope.cli import options
from batchscope.cli.output import Column, Format, FormatOption, print_rows, say
from batchscope.query import times
from batchscope.schemas.errors import WrongUsage

if TYPE_CHECKING:
    from batchscope.runtime.settings import Settings
    from batchscope.schemas.alerts import Alert

_COLUMNS = ("time", "rule", "cluster", "job", "user", "account", "node", "evidence", "cost", "fix", "link")


def alerts(
    start: Annotated[str | None, Option(metavar="T", help="Replay from this time, such as 30d, hour by hour.")] = None,
    end: Annotated[str | None, Option(metavar="T", help="Replay up to this time.  [default: now]")] = None,
    send: Annotated[bool, Option("--send", help="Run the service that delivers alerts, until stopped.")] = False,
    once: Annotated[bool, Option("--once", help="With --send: one round, and exit.")] = False,
    form: FormatOption = Format.TABLE,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Show what the rules raise now, or would have raised. Only --send tells anyone."""
    from batchscope.alerts import rules, service
    from batchscope.alerts.moment import Moment
    from batchscope.alerts.replay import Replay
    from batchscope.stores.opening import open_store

    if send and (start or end):
        raise WrongUsage("--send", "the past is never sent", "Leave out --send to replay it.")
    if (once and not send) or (end and not start):
        raise WrongUsage(
            "--end" if end else "--once", "it does nothing alone", f"Add {'--start' if end else '--send'}."
        )
    if send:
        # Beside a search server, the folder only remembers who was told.
        settings = options.start_service(config, data=data, elasticsearch=elasticsearch, prefix=prefix)
        if not once:
            options.answer_probes(settings)
        raise Exit(int(not service.run(settings, once=once) and once))

    settings, now = options.start_reading(config, data, elasticsearch, prefix=prefix), time.time()
    with closing(open_store(settings)) as store:
        if start is None:
            moment = Moment(store, settings, int(now), {})
            is_any = _print(rules.raised(moment), form, settings)
            for note in moment.notes if is_any else ["No alert is raised now.", *moment.notes]:
                say(note)
            return
        last = min(times.parse_time("--end", end), now) if end else now
        replay = Replay(store, settings, times.parse_time("--start", start), last)
        _print(replay, form, settings)
    tell = print if form == Format.TABLE else say
    tell(f"Alerts: {', '.join(f'{count:,} {rule}' for rule, count in replay.counts.items())}.")
    mails = replay.mails
    tell(f"With mail switched on, {mails.total():,} mails would have gone out: {mails['users']:,} to users.")
    if replay.left_out:
        tell(f"Not replayed, since the store keeps only the latest state: {', '.join(replay.left_out)}.")


def _print(found: Iterable["Alert"], form: Format, settings: "Settings") -> int:
    import msgspec

    from batchscope.alerts import texts

    def row(alert: "Alert") -> dict[str, object]:
        fields = msgspec.to_builtins(alert) | {"time": times.iso(alert.time), "link": texts.link(alert, settings)}
        return {name: fields[name] for name in _COLUMNS if fields.get(name) is not None}

    if form != Format.TABLE:
        return print_rows(list(map(Column, _COLUMNS)), map(row, found), form)
    count = 0
    for alert in found:
        count += 1
        print(texts.paragraphs(alert, settings), end="\n\n")
    return count
