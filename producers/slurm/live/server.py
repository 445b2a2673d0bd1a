"""Answers as InfluxDB 1 does. A step waits for the answer and never asks again, so it only stores the body."""

import base64
import hmac
import io
import logging
import re
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qs

from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BatchscopeError, Unavailable, WrongUsage

log = logging.getLogger(__name__)

ADDRESS = re.compile(r"(?:(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[^:/\s]+)):)?(?P<port>[0-9]{1,5})")
# Slurm sends at most 16 KiB.
MAX_BODY_BYTES = 2**20
# For a whole request, however it trickles in.
REQUEST_SECONDS = 10.0
MAX_CONNECTIONS = 512
# A fault is reported again only after it has been absent for this long.
QUIET_SECONDS = 600
SLURM_ONLY = "Send only the requests of Slurm's InfluxDB plugin here."

Store = Callable[[str, bytes], None]


@contextmanager
def serving(settings: Settings, store: Store) -> Iterator[None]:
    """Answers in threads of its own. `store` takes the sender and the body, and raises Unavailable if it cannot."""
    host, port = _address(settings.slurm_listen or "")
    try:
        server = _Server(host, port, _credentials(settings), store)
    except (OSError, UnicodeError) as error:
        fix = "Choose a free port, and an address of this machine."
        raise BatchscopeError(settings.slurm_listen, f"cannot listen there ({error})", fix) from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), name="slurm-listener", daemon=True).start()
        log.info("Listening for Slurm on %s:%d.", f"[{host}]" if ":" in host else host, server.server_address[1])
        try:
            yield
        finally:
            server.shutdown()


def _address(text: str) -> tuple[str, int]:
    match = ADDRESS.fullmatch(text)
    if match is None or int(match["port"]) > 65535:
        fix = "Give PORT for this machine alone, or HOST:PORT, such as 0.0.0.0:8086 for every interface."
        raise WrongUsage("slurm_listen", f"{text!r} is not an address to listen on", fix)
    return match["ipv6"] or match["host"] or "127.0.0.1", int(match["port"])


def _credentials(settings: Settings) -> bytes | None:
    user, password = settings.slurm_listen_user, settings.slurm_listen_password
    if user and password:
        return base64.b64encode(f"{user}:{password}".encode())
    if user or password:
        fix = "Set both, to Slurm's ProfileInfluxDBUser and ProfileInfluxDBPass, or neither."
        raise WrongUsage("slurm_listen_user and slurm_listen_password", "only one is set", fix)
    return None


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    # All the nodes of a large job send at the same moment.
    request_queue_size = 4096

    def __init__(self, host: str, port: int, credentials: bytes | None, store: Store) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.credentials = credentials
        self.store = store
        self._places = threading.Semaphore(MAX_CONNECTIONS)
        self._last_seen: dict[str, float] = {}
        self._lock = threading.Lock()
        super().__init__((host, port), _Handler)

    def process_request(self, request: Any, client_address: Any) -> None:
        # The next connections wait in the kernel's queue, since to turn them away would lose their samples.
        self._places.acquire()
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        super().shutdown_request(request)
        self._places.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that went away is no fault of ours
            super().handle_error(request, client_address)

    def complain(self, error: BatchscopeError) -> None:
        """Slurm logs nothing of a refusal, so this is the only trace of it."""
        with self._lock:
            now, before = time.monotonic(), self._last_seen.get(error.cause)
            self._last_seen[error.cause] = now
        if before is None or now - before > QUIET_SECONDS:
            log.error("%s", error)


class _Hurried(io.RawIOBase):
    """A socket's input, with one deadline for all reads."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._deadline = time.monotonic() + REQUEST_SECONDS

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        self._connection.settimeout(left)
        return self._connection.recv_into(buffer)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"

    def setup(self) -> None:
        super().setup()
        self.rfile.close()
        self.rfile = io.BufferedReader(_Hurried(self.connection))

    def log_message(self, format: str, *args: Any) -> None:
        # InfluxDB's clients may put their password in the query.
        log.debug("%s: %r", self.client_address[0], re.sub(r"\?\S*", "", format % args))

    def do_GET(self) -> None:
        self._answer(HTTPStatus.NO_CONTENT if self.path == "/ping" else HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        sender = self.client_address[0]
        if refused := self._refusal():
            status, cause, fix = refused
            self._refuse(status, BatchscopeError(f"request from {sender}", cause, fix))
            return
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            self._refuse(HTTPStatus.BAD_REQUEST, BatchscopeError(sender, "a request was cut short", "Check that node."))
            return
        try:
            if body.strip():
                self.server.store(sender, body)
        except Unavailable as error:
            self.server.complain(error)
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{error.cause}\n")
        else:
            self._answer(HTTPStatus.NO_CONTENT)

    def _refusal(self) -> tuple[HTTPStatus, str, str] | None:
        path, _, query = self.path.partition("?")
        length = self.headers.get("Content-Length", "0").strip()
        if not self._is_authorised():
            fix = "Set ProfileInfluxDBUser and ProfileInfluxDBPass to slurm_listen_user and slurm_listen_password."
            return HTTPStatus.UNAUTHORIZED, "the user or password is wrong or missing", fix
        if path.lstrip("/") != "write":
            return HTTPStatus.NOT_FOUND, "the path is not /write", "Give ProfileInfluxDBHost as HOST:PORT alone."
        if parse_qs(query).get("precision", ["s"]) != ["s"]:
            return HTTPStatus.BAD_REQUEST, "the precision is not seconds", SLURM_ONLY
        if "Transfer-Encoding" in self.headers or not re.fullmatch("[0-9]{1,18}", length):
            return HTTPStatus.LENGTH_REQUIRED, "the body has no valid Content-Length", SLURM_ONLY
        if int(length) > MAX_BODY_BYTES:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the body is over 1 MiB", SLURM_ONLY
        if self.headers.get("Content-Encoding", "identity") != "identity":
            return HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "the body is compressed", SLURM_ONLY
        return None

    def _is_authorised(self) -> bool:
        if self.server.credentials is None:
            return True
        scheme, _, given = self.headers.get("Authorization", "").partition(" ")
        return hmac.compare_digest(given.strip().encode(), self.server.credentials) and scheme.lower() == "basic"

    def _refuse(self, status: HTTPStatus, error: BatchscopeError) -> None:
        self.server.complain(error)
        self._answer(status, f"{error.cause}. {error.fix}\n")
        # Closing over unread input would reset the connection, and could take the answer with it.
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
            while self.rfile.read(2**16):
                pass

    def _answer(self, status: HTTPStatus, text: str = "") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Connection", "close")
        if status == HTTPStatus.UNAUTHORIZED:
            self.send_header("WWW-Authenticate", 'Basic realm="batchscope"')
        if status != HTTPStatus.NO_CONTENT:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
