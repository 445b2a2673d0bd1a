"""`batchscope serve`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from batchscope.cli import options
from batchscope.schemas.errors import BatchscopeError, WrongUsage

if TYPE_CHECKING:
    from batchscope.runtime.settings import Settings

Port = Annotated[int | None, Option(metavar="N", help="The port to serve on; 0 takes a free one.  [default: 8470]")]

Socket = Annotated[
    Path | None, Option(metavar="PATH", help="Listen on this Unix socket, where each user sees only their own jobs.")
]


def serve(
    port: Port = None,
    bind: Annotated[
        str | None,
        Option(
            metavar="ADDRESS", help="Where to listen. Any but loopback needs a key or a proxy.  [default: 127.0.0.1]"
        ),
    ] = None,
    socket: Socket = None,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Serve the pages and the query API."""
    flags = {"serve_port": port, "serve_bind": bind, "serve_socket": socket}
    settings = options.start_reading(config, data, elasticsearch, prefix=prefix, **flags)
    if not settings.serves_port and (port is not None or bind):
        cause = "anyone could read every job through a port, which the socket is there to prevent"
        raise WrongUsage("--bind" if bind else "--port", cause, "Leave it out, or set serve_keys or serve_proxies.")
    serve_until_stopped(settings)


def serve_until_stopped(settings: "Settings") -> None:
    from batchscope.consumers.sinks import ELASTICSEARCH
    from batchscope.runtime import lifecycle, logs

    lifecycle.stop_on_signals()
    options.answer_probes(settings)
    if settings.elasticsearch:
        options.keep_checking_elasticsearch(settings)
    store = ELASTICSEARCH.place(settings) if settings.elasticsearch else f"the data folder {settings.data}"
    with serving(settings):
        logs.once(f"Reads {store}.")
        lifecycle.stopping.wait()


@contextmanager
def serving(settings: "Settings") -> Iterator[None]:
    with ExitStack() as stack:
        try:
            from batchscope.web import server

            stack.enter_context(server.running(settings))
        except ModuleNotFoundError as error:
            fix = "In batchscope's folder, run: pip install '.[serve]'"
            raise BatchscopeError("serve", f"{error.name} is not installed", fix) from error
        yield
