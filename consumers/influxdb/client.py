"""InfluxDB's 1.x write API, which later versions also offer."""

import http.client
import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import islice
from urllib.parse import urlencode

import msgspec

from batchscope.runtime.addresses import parse_http
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput, BatchscopeError, Unavailable, WrongUsage

DEFAULT_PORT = 8086
TIMEOUT_SECONDS = 30
LINES_PER_REQUEST = 5000
_CHECK_ADDRESS = "Check that InfluxDB is up, and that this is the address of its HTTP API."
_JSON_WEB_TOKEN = re.compile(r"eyJ[\w-]*\.[\w-]+\.[\w-]+")


class Client:
    def __init__(self, settings: Settings) -> None:
        self._address = parse_http(settings.influxdb or "localhost", "--influxdb", DEFAULT_PORT)
        self._place = f"InfluxDB at {self._address.url}"
        self._database = settings.influxdb_database
        self._headers = {"Content-Type": "text/plain; charset=utf-8"}
        if settings.influxdb_token:
            self._headers["Authorization"] = _token_header(settings.influxdb_token.strip())
        elif self._address.authorization:
            self._headers["Authorization"] = self._address.authorization
        self._has_answered = False

    def send(self, lines: Iterable[str]) -> list[DeadLetter]:
        """Returns what was refused for good, as a letter for each request. The good lines beside it are stored."""
        refused = []
        remaining = iter(lines)
        # The first request is made even with no lines, so that a wrong password shows at the start.
        while (some := list(islice(remaining, LINES_PER_REQUEST))) or not self._has_answered:
            if causes := self._write(some):
                more = f", and refused {len(causes) - 1:,} more" if causes[1:] else ""
                fix = "The other points were stored. Check the database's retention, limits and field types."
                refused.append(refusal(BadInput(self._place, causes[0] + more, fix)))
            self._has_answered = True
        return refused

    def _write(self, lines: Sequence[str]) -> list[str]:
        """Returns the cause of each refusal."""
        status, reason = self._post("\n".join(lines).encode())
        if status == 204 or (status == 400 and not lines):
            return []
        cause = f"it answered {status} ({reason})"
        if status in (400, 413, 422):
            # Unless it says otherwise, it has stored none. InfluxDB 3 refuses a whole request for one bad line.
            if len(lines) <= 1 or "partial write" in reason:
                return [cause]
            half = len(lines) // 2
            return self._write(lines[:half]) + self._write(lines[half:])
        if status in (408, 429) or status >= 500:
            raise Unavailable(self._place, cause, "Check the server's load and free disk space.")
        raise BatchscopeError(self._place, cause, self._fix(status, reason))

    def _fix(self, status: int, reason: str) -> str:
        if status == 401:
            return (
                "Give the right user and password (in the URL, or for `fifemon` in INFLUXDB_USERNAME and"
                " INFLUXDB_PASSWORD), or the right influxdb_token."
            )
        if status == 403:
            return f'Allow it with GRANT WRITE ON "{self._database}" TO the user.'
        if status == 404 and re.search("database|bucket|dbrp", reason):
            return f'Run CREATE DATABASE "{self._database}" there, or name another database.'
        return _CHECK_ADDRESS

    def _post(self, body: bytes) -> tuple[int, str]:
        connect = http.client.HTTPSConnection if self._address.scheme == "https" else http.client.HTTPConnection
        target = f"{self._address.path}/write?{urlencode({'db': self._database, 'precision': 's'})}"
        try:
            with closing(connect(self._address.server, timeout=TIMEOUT_SECONDS)) as connection:
                connection.request("POST", target, body, self._headers)
                reply = connection.getresponse()
                return reply.status, _reason(reply.read()) or reply.reason
        except (OSError, http.client.HTTPException) as error:
            cause = f"cannot reach it ({getattr(error, 'strerror', None) or error})"
            raise Unavailable(self._place, cause, _CHECK_ADDRESS) from error


def _reason(body: bytes) -> str:
    try:
        reply = msgspec.json.decode(body, type=dict)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return ""
    detail = reply["data"].get("error_message") if isinstance(reply.get("data"), dict) else None
    return ": ".join(str(part) for part in (reply.get("error") or reply.get("message"), detail) if part)[:300]


def _token_header(token: str) -> str:
    if not (token.isascii() and token.isprintable()):
        raise WrongUsage("influxdb_token", "it holds characters that no token has", "Copy it again, on one line.")
    # 1.x takes signed tokens only as Bearer, and 2.x takes its own only as Token.
    return f"Bearer {token}" if _JSON_WEB_TOKEN.fullmatch(token) else f"Token {token}"
