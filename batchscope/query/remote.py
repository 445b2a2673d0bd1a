"""Asks a `batchscope serve`, over its Unix socket or its port. It needs nothing beyond the base install."""

import http.client
import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from batchscope.schemas.errors import BatchscopeError, Unavailable, WrongUsage
from batchscope.schemas.job import Job

if TYPE_CHECKING:
    from batchscope.query.asking import StatisticsQuestion
    from batchscope.query.jobs.listing import JobFilter
    from batchscope.query.jobs.report import Report
    from batchscope.query.jobs.sizing import Sizing
    from batchscope.query.statistics import Result
    from batchscope.query.usage import Usage, UsageQuestion
    from batchscope.runtime.settings import Settings

Answer = TypeVar("Answer")

TIMEOUT_SECONDS = 300
# The API's largest page.
_PAGE_JOBS = 1000


class _Page(msgspec.Struct):
    jobs: list[Job]
    next_token: str | None
    notes: list[str]


class _Problem(msgspec.Struct):
    place: str
    cause: str
    fix: str
    matches: list[Job] = []


class _Refusal(msgspec.Struct):
    error: _Problem


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(TIMEOUT_SECONDS)
        self.sock.connect(self._path)


class ServerAnswers:
    def __init__(self, settings: "Settings") -> None:
        self._server = settings.server or ""
        self._headers = {"Authorization": f"Bearer {settings.server_key}"} if settings.server_key else {}
        self.place = self._server

    def jobs(self, wanted: "JobFilter", most: int | None) -> Iterator[Job]:
        given = msgspec.to_builtins(wanted)
        given |= {"start": _time(given.pop("since", None)), "end": _time(given.pop("until", None))}
        is_long = most is None or most > _PAGE_JOBS
        return islice(self._lines("jobs", given, Job) if is_long else self._pages(given | {"limit": most}), most)

    def gaps(self, cluster: str | None) -> list[str]:
        return self._get("jobs", {"cluster": cluster, "limit": 1, "text": "0"}, _Page).notes

    def sampled_ids(self) -> list[str]:
        return []

    def report(self, job: str, cluster: str | None, run: int | None, submitted: float | None) -> "Report":
        from batchscope.query.jobs.report import Report

        return self._get(
            f"jobs/{_segment(job)}", {"cluster": cluster, "run": run, "submitted": _time(submitted)}, Report
        )

    def size(self, job: str, cluster: str | None) -> "Sizing":
        from batchscope.query.jobs.sizing import Sizing

        return self._get(f"jobs/{_segment(job)}/size", {"cluster": cluster}, Sizing)

    def usage(self, question: "UsageQuestion") -> "Usage":
        from batchscope.query.usage import Usage

        given = msgspec.to_builtins(question)
        found = self._get("usage", given.pop("jobs") | given, dict[str, Any])
        return Usage(**{name: found[name] for name in Usage._fields})

    def statistics(self, question: "StatisticsQuestion") -> Iterator["Result"]:
        from batchscope.query.statistics import Result

        where = [f"{key}={value}" for key, values in question.where.items() for value in values]
        given = question._asdict() | {"where": where, "start": _time(question.start), "end": _time(question.end)}
        for row in self._lines("statistics", given, dict[str, Any]):
            row["time"] = int(datetime.fromisoformat(row["time"]).timestamp())
            yield Result(*(row[name] for name in Result._fields))

    def minutes_since(self) -> int:
        since = self._get("tiers", {}, dict[str, str | None])["minutes_since"]
        return int(datetime.fromisoformat(since).timestamp()) if since else 0

    def close(self) -> None:
        """Each question has a connection of its own."""

    def _pages(self, given: dict[str, Any]) -> Iterator[Job]:
        while True:
            page = self._get("jobs", given, _Page)
            yield from page.jobs
            if page.next_token is None:
                return
            given["token"] = page.next_token

    def _get(self, path: str, given: Mapping[str, Any], kind: type[Answer]) -> Answer:
        with self._reply(path, given) as reply:
            return msgspec.json.decode(reply.read(), type=kind)

    def _lines(self, path: str, given: Mapping[str, Any], kind: type[Answer]) -> Iterator[Answer]:
        decoder, rest = msgspec.json.Decoder(kind), b""
        with self._reply(path, {**given, "whole": "true", "format": "jsonl"}) as reply:
            # Reading line by line would take a reply that breaks off for one that ends.
            while block := reply.read(1 << 16):
                lines, _, rest = (rest + block).rpartition(b"\n")
                yield from decoder.decode_lines(lines)

    @contextmanager
    def _reply(self, path: str, given: Mapping[str, Any]) -> Iterator[http.client.HTTPResponse]:
        query = urlencode({name: value for name, value in given.items() if value is not None}, doseq=True)
        try:
            connection, root = self._connection()
            with closing(connection):
                connection.request("GET", f"{root}/api/v1/{path}?{query}", headers=self._headers)
                reply = connection.getresponse()
                if reply.status != 200:
                    raise self._refusal(reply)
                yield reply
        except http.client.IncompleteRead:
            raise Unavailable(self.place, "its answer broke off", "What was printed is not whole: ask again.") from None
        except (OSError, http.client.HTTPException) as error:
            fix = "Check that `batchscope serve` runs there, or read a store with --data or --elasticsearch."
            raise Unavailable(
                self.place, f"it does not answer ({getattr(error, 'strerror', '') or error})", fix
            ) from None
        except msgspec.DecodeError:
            raise self._stranger(200) from None

    def _connection(self) -> tuple[http.client.HTTPConnection, str]:
        if not self._server.startswith(("http://", "https://")):
            return _UnixConnection(self._server.removeprefix("unix:").removeprefix("//")), ""
        url = urlsplit(self._server)
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        return kind(url.netloc, timeout=TIMEOUT_SECONDS), url.path.rstrip("/")

    def _refusal(self, reply: http.client.HTTPResponse) -> BatchscopeError:
        try:
            problem = msgspec.json.decode(reply.read(), type=_Refusal).error
        except msgspec.DecodeError:
            return self._stranger(reply.status)
        if problem.matches:
            from batchscope.query.jobs.runs import SeveralJobs

            return SeveralJobs(problem.place.removeprefix("job "), problem.matches)
        if reply.status == 401:
            return BatchscopeError(self.place, problem.cause, "Use the site's socket, or set server_key to a key.")
        return (WrongUsage if reply.status == 400 else BatchscopeError)(problem.place, problem.cause, problem.fix)

    def _stranger(self, status: int) -> BatchscopeError:
        fix = "Name the socket or the address of `batchscope serve`, and not a sign-in page."
        return BatchscopeError(self.place, f"its answer is not batchscope's (status {status})", fix)


def _time(seconds: float | None) -> str | None:
    from batchscope.query.times import iso

    return None if seconds is None else iso(seconds)


def _segment(job: str) -> str:
    """No id has a slash, which would name another route."""
    return quote(job.strip().replace("/", " ") or " ", safe="")
