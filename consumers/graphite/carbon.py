"""Hands points to carbon, which acknowledges nothing and loses its cache when it stops."""

import logging
import math
import pickle
import socket
import struct
import time
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import urlsplit

from batchscope.consumers.graphite.paths import Point
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import Unavailable, WrongUsage

log = logging.getLogger(__name__)

PLAINTEXT_PORT = 2003
PICKLE_PORT = 2004
TIMEOUT_SECONDS = 30
PROBE_SECONDS = 3
# carbon drops a pickle over 1 MiB, and all that follows it, without a word.
FRAME_BYTES = 100_000
_BYTES_BESIDE_PATH = 50


def lines(points: Iterable[Point]) -> str:
    return "".join(f"{path} {repr(value).removesuffix('.0')} {minute}\n" for path, minute, value in points)


class Carbon:
    """An idle connection shows when carbon has gone away. What it may not have stored by then is sent again."""

    def __init__(self, settings: Settings) -> None:
        host, port = _parse(settings.graphite or "localhost")
        # Each receiver drops the other's protocol in silence, so the usual port of plaintext chooses it.
        self.protocol = settings.graphite_protocol or ("plaintext" if port == PLAINTEXT_PORT else "pickle")
        self._address = (host, port or (PICKLE_PORT if self.protocol == "pickle" else PLAINTEXT_PORT))
        self._place = f"Graphite at {host}:{self._address[1]}"
        self._settle_seconds = settings.graphite_settle_seconds
        self._idle: socket.socket | None = None
        self._resent_at = -math.inf
        # When each sending ended, and its bytes, compressed.
        self._unsettled: deque[tuple[float, bytes]] = deque()

    def unsafe_seconds(self) -> float:
        """What was sent again is at risk all over, however long ago it was first sent."""
        return math.inf if time.monotonic() - self._resent_at < self._settle_seconds else self._settle_seconds

    def send(self, points: Sequence[Point]) -> None:
        try:
            self._catch_up()
            if points:
                payload = b"".join(map(self._encode, _frames(points)))
                self._hand_over(payload)
                self._unsettled.append((time.monotonic(), zlib.compress(payload, 1)))
        except OSError as error:
            self._disconnect()
            fix = f"Check that carbon is up, and that --graphite has the address of its {self.protocol} receiver."
            raise Unavailable(self._place, f"cannot send to it ({error.strerror or error})", fix) from error

    def seems_other_protocol(self) -> bool:
        """To a pickle receiver this line is a length past its limit, and it hangs up. A plaintext one ignores it."""
        try:
            with socket.create_connection(self._address, PROBE_SECONDS) as connection:
                connection.sendall(b"batchscope-doctor\n")
                has_answered = bool(connection.recv(1))
        except TimeoutError:
            return self.protocol == "pickle"
        except OSError:
            has_answered = False
        return has_answered or self.protocol == "plaintext"

    def close(self) -> None:
        try:
            if self._unsettled:
                self.send(())
        except Unavailable:
            log.warning("%s: it went away, and may have lost the last points. Send that input again.", self._place)
        self._disconnect()

    def _catch_up(self) -> None:
        if self._idle and _is_open(self._idle):
            # Only the time that carbon is seen to survive counts towards settling.
            settled = time.monotonic() - self._settle_seconds
            while self._unsettled and self._unsettled[0][0] < settled:
                self._unsettled.popleft()
            return
        self._disconnect()
        self._idle = socket.create_connection(self._address, TIMEOUT_SECONDS)
        self._idle.setblocking(False)
        _probe_often(self._idle)
        if self._unsettled:
            log.info("%s: the connection was lost, so the latest points are sent again.", self._place)
            for _, compressed in self._unsettled:
                self._hand_over(zlib.decompress(compressed))
            now = self._resent_at = time.monotonic()
            self._unsettled = deque((now, compressed) for _, compressed in self._unsettled)

    def _hand_over(self, payload: bytes) -> None:
        with socket.create_connection(self._address, TIMEOUT_SECONDS) as connection:
            connection.sendall(payload)
            # carbon closes its side once it has read everything, which is the nearest it has to a receipt.
            connection.shutdown(socket.SHUT_WR)
            if connection.recv(1):
                raise OSError("it answered, which carbon never does")

    def _encode(self, points: Sequence[Point]) -> bytes:
        if self.protocol == "plaintext":
            return lines(points).encode()
        frame = pickle.dumps([(path, (minute, value)) for path, minute, value in points], protocol=2)
        return struct.pack("!I", len(frame)) + frame

    def _disconnect(self) -> None:
        if self._idle:
            self._idle.close()
        self._idle = None


def _frames(points: Sequence[Point]) -> Iterator[Sequence[Point]]:
    first = size = 0
    for index, (path, _, _) in enumerate(points):
        if size >= FRAME_BYTES:
            yield points[first:index]
            first, size = index, 0
        size += len(path) + _BYTES_BESIDE_PATH
    yield points[first:]


def _is_open(connection: socket.socket) -> bool:
    try:
        connection.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _probe_often(connection: socket.socket) -> None:
    """A host that loses power closes nothing. Probes find that out."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL", "TCP_KEEPCNT"):
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), 3)


def _parse(address: str) -> tuple[str, int | None]:
    try:
        parts = urlsplit(f"//{address.strip()}")
        if not parts.hostname or parts.path or parts.username or parts.port == 0:
            raise ValueError
        parts.hostname.encode("idna")
        return parts.hostname, parts.port
    except ValueError:
        fix = "Name carbon's receiver, such as localhost:2004, and not the web app."
        raise WrongUsage("--graphite", "it is not HOST or HOST:PORT", fix) from None
