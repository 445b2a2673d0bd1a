"""Gives a command a subcommand for each row of the table of sinks."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Annotated, Any

from typer import Typer

from batchscope.cli import options
from batchscope.consumers import sinks


def add(app: Typer, run: Callable[..., None]) -> None:
    """`run` is called with the sink's row, and with `config` and the other flags by name."""
    for sink in sinks.ALL:
        app.command(sink.name, help=sink.summary)(_command(sink, run))


def _command(sink: sinks.ServerSink, run: Callable[..., None]) -> Callable[..., None]:
    def command(**given: object) -> None:
        run(sink, **given)

    flags: dict[str, Any] = {sink.name: Annotated[str | None, options.address_of(sink)]}
    if sink.takes_backfill:
        flags["backfill"] = options.Backfill
    flags |= {"kafka": options.Kafka, "prefix": options.Prefix, "config": options.Config}
    # Typer reads a command's flags from its signature.
    parameters = [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=flags[name]) for name in flags]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return command
