"""Runs queries side by side, each in a process of its own: the bindings can hang, and hold the GIL when they do."""

import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Generator, Iterable
from typing import IO, ClassVar, NamedTuple

import msgspec

from batchscope.producers.condor.headers import NO_RULES, Rules

SIDE_BY_SIDE = 8


class Query(msgspec.Struct):
    # The module that makes the query.
    program: ClassVar[str] = "batchscope.producers.condor.ask"

    # "schedds" writes a JSON array of Location. The name of a section writes a spool.
    subject: str
    daemon: str
    address: str
    timeout_seconds: float
    secret_attributes: tuple[str, ...]
    version: str = ""
    rules: Rules = NO_RULES
    whole_ads: bool = True
    # For job_sets.
    only_running: bool = False


class Location(msgspec.Struct):
    name: str
    address: str
    version: str


class Answer(NamedTuple):
    query: Query
    # Open until the next answer is taken.
    output: IO[bytes]
    failure: str | None


class _Running:
    def __init__(self, query: Query) -> None:
        self._query = query
        self._output, self._errors = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._deadline = time.monotonic() + query.timeout_seconds
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", query.program, msgspec.json.encode(query)],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._errors,
            # Ctrl-C is for the parent, and must not look like a daemon's failure.
            start_new_session=True,
        )

    def answer(self) -> Answer | None:
        status = self._process.poll()
        if status == 0:
            self._output.seek(0)
            return Answer(self._query, self._output, None)
        if status is not None and status > 0:
            self._errors.seek(0)
            lines = self._errors.read().decode(errors="replace").strip().splitlines()
            return Answer(self._query, self._output, lines[-1][:300] if lines else f"the query exited with {status}")
        if time.monotonic() > self._deadline:
            return Answer(self._query, self._output, f"no whole answer within {self._query.timeout_seconds:g} s")
        return None if status is None else Answer(self._query, self._output, f"signal {-status} ended the query")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._output.close()
        self._errors.close()


def answers(queries: Iterable[Query]) -> Generator[Answer | None]:
    """Each answer when it is ready, and None whenever there is nothing to do but wait. Closing kills the rest."""
    waiting = deque(queries)
    running: list[_Running] = []
    try:
        while waiting or running:
            while waiting and len(running) < SIDE_BY_SIDE:
                running.append(_Running(waiting.popleft()))
            for process in running:
                if answer := process.answer():
                    yield answer
                    process.close()
                    running.remove(process)
                    break
            else:
                yield None
    finally:
        for process in running:
            process.close()
