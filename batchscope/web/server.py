"""Runs the application in a thread, beside whatever else the command does."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import uvicorn

from batchscope.runtime import health
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BatchscopeError
from batchscope.web import unix_socket
from batchscope.web.app import create_app

log = logging.getLogger(__name__)

DRAIN_SECONDS = 5


@contextmanager
def running(settings: Settings) -> Iterator[None]:
    config = uvicorn.Config(
        create_app(settings),
        root_path=settings.serve_root_path,
        log_config=None,
        # A signed request's address is a credential.
        access_log=False,
        # The peer's own address decides whether it is the proxy, so X-Forwarded-For must not replace it.
        proxy_headers=False,
        server_header=False,
        ws="none",
        http=unix_socket.WithPeer if settings.serve_socket else "auto",
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)
    with ExitStack() as stack:
        listeners, addresses = [], []
        if settings.serves_port:
            listeners.append(stack.enter_context(_listen(settings.serve_bind, settings.serve_port)))
            host, port = listeners[0].getsockname()[:2]
            addresses.append(f"http://{f'[{host}]' if ':' in host else host}:{port}/")
        if settings.serve_socket:
            if not settings.elasticsearch or settings.data.exists():
                unix_socket.close_to_others(settings.data)
            listeners.append(stack.enter_context(unix_socket.listening(settings.serve_socket)))
            addresses.append(f"unix://{settings.serve_socket.absolute()}")
        loop = stack.enter_context(health.watched(health.Loop("serving", 2)))

        async def turned() -> None:
            loop.progress()

        config.callback_notify, config.timeout_notify = turned, 1
        thread = threading.Thread(target=server.run, args=(listeners,), name="web", daemon=True)
        thread.start()
        for address in addresses:
            log.info("Serving on %s", address)
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = f"cannot listen there ({str(getattr(error, 'strerror', error)).partition(' (while')[0]})"
        fix = "Choose a free --port, and an address of this machine."
        raise BatchscopeError(f"{host}:{port}", cause, fix) from error
    # Connections inherit it. Without it a small reply waits 40 ms between its head and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
