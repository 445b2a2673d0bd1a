"""The ledger with ten times the jobs: importing them from sacct, and asking about them through a real `serve`.

The larger site has the same jobs a day, for ten times as long. TEST_ELASTICSEARCH names the search server; without it
a local OpenSearch is started.
"""

import math
import random
import sqlite3
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import numpy as np

from batchscope import embedded
from batchscope.processors import stages
from batchscope.producers.inputs import Inputs
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, samples, topics
from batchscope.schemas.slurm_jobs import SlurmJobBatch
from batchscope.schemas.stream import Record
from benchmarks.bench_queries import delete_indices, serving
from benchmarks.measure import Figure, usage_of
from benchmarks.services import batchscope, search_url

FEW, MANY = 30_000, 300_000
END, SECONDS_APART, USERS = 1_709_510_400, 10, 100
SAMPLED_JOBS = 3000
ROUNDS = 30
HEADER = (
    "JobIDRaw|JobID|User|Group|Account|Partition|State|Submit|Start|End|ElapsedRaw|NodeList|ReqTRES|AllocTRES|ReqMem"
    "|ExitCode|TotalCPU|TRESUsageInTot|JobName"
)
LAST_JOB = 2_000_000
DAY = {"start": END - 86400, "end": END + 86400}
QUESTIONS: dict[str, tuple[str, dict[str, str | int]]] = {
    "a list of the latest": ("jobs", {}),
    "a list of a user's": ("jobs", {"user": "user7"}),
    "a list of the most wasteful": ("jobs", {"sort": "waste"}),
    "a report": (f"jobs/{LAST_JOB}", {}),
    "a day of a user's samples": ("statistics", {"metric": "task.cpu_cores", "where": "user=user7", **DAY}),
}


def figures(scratch: Path) -> Iterator[Figure]:
    listings = {count: _listing(scratch / f"sacct-{count}.txt", count) for count in (FEW, MANY)}
    yield from _ledger_cpu(listings[FEW], scratch)
    folders = {count: ["--data", str(scratch / f"data-{count}")] for count in listings}
    yield from _compare("SQLite", listings, folders, folders)
    with ExitStack() as stack:
        url = search_url(stack)
        servers = {
            count: ["--elasticsearch", url, "--prefix", f"bench{uuid.uuid4().hex[:8]}"] for count in (0, *listings)
        }
        for flags in servers.values():
            stack.callback(delete_indices, url, flags[-1])
        writing = {count: [*flags, "--data", str(scratch / flags[-1])] for count, flags in servers.items()}
        # A server that has just started is slow, which would flatter the ratio.
        usage_of(batchscope("run", str(listings[FEW]), *writing[0]))
        yield from _compare("search server", listings, writing, servers)


def _listing(path: Path, count: int) -> Path:
    """The oldest first. The newest jobs are the same whatever the count."""
    with path.open("w") as file:
        print(HEADER, file=file)
        for age in range(count - 1, -1, -1):
            chance, job, start = random.Random(age), LAST_JOB - age, END - age * SECONDS_APART
            cores, minutes = chance.choice([1, 4, 16]), chance.randrange(5, 60)
            used, tres = f"{chance.randrange(cores * minutes)}:00", f"billing={cores},cpu={cores},mem=8G,node=1"
            times = f"COMPLETED|{start - 30}|{start}|{start + 60 * minutes}|{60 * minutes}|node{age % 500:03}"
            owner, peak = f"user{age % USERS}|lab|lab{age % 10}|cpu", f"mem={chance.randrange(8000)}M"
            print(f"{job}|{job}|{owner}|{times}|{tres}|{tres}|8G|0:0|{used}||job-{age}", file=file)
            print(f"{job}.batch|{job}.batch|||lab||{times}||{tres}||0:0|{used}|{peak}|batch", file=file)
    return path


def _ledger_cpu(listing: Path, scratch: Path) -> Iterator[Figure]:
    settings = Settings()
    [source] = Inputs(paths=[listing]).sources(settings, lambda _: None)
    batches = [item for item in source if isinstance(item, SlurmJobBatch)]
    alone = on_kafka = floor = math.inf
    for attempt in range(3):
        with closing(sqlite3.connect(scratch / f"state-{attempt}.sqlite")) as database:
            folds = {stage: stage.fold(database, settings, True) for stage in stages.IN_ONE_PROCESS}
            began, folding = time.process_time(), 0.0
            for batch in batches:
                before = time.process_time()
                results = stages.chain(folds, [batch])
                folding += time.process_time() - before
                _carry(results)
            alone, on_kafka = min(alone, folding), min(on_kafka, time.process_time() - began)
        began = time.process_time()
        for batch in batches:
            codec.decode(topics.SLURM_JOBS, codec.encode(batch), "")
        floor = min(floor, time.process_time() - began)
    yield Figure("the ledger's two stages, for each ended job", alone / FEW * 1e6, "CPU µs", goal=60)
    yield Figure("the same with its facts and both topics' records encoded", on_kafka / FEW * 1e6, "CPU µs")
    yield Figure("floor: a job's raw record through Avro and back", floor / FEW * 1e6, "CPU µs")


def _carry(results: Sequence[Record]) -> None:
    for result in results:
        message = codec.encode(result)
        if topics.of(result) is topics.JOB_FACTS:
            codec.decode(topics.JOB_FACTS, message, "")


def _compare(
    store: str, listings: dict[int, Path], writing: dict[int, list[str]], reading: dict[int, list[str]]
) -> Iterator[Figure]:
    seconds, used = {}, {}
    for count, listing in listings.items():
        began = time.monotonic()
        used[count] = usage_of(batchscope("run", str(listing), *writing[count]))
        seconds[count] = time.monotonic() - began
        _add_samples(writing[count])
    work, against = f"{store}, importing {MANY:,} jobs", f"{FEW:,}"
    yield Figure(work, used[MANY].cpu_seconds, "CPU s", against, used[FEW].cpu_seconds, 12)
    yield Figure(work, seconds[MANY], "s", against, seconds[FEW], 12)
    yield Figure(work, used[MANY].peak_bytes / 1e6, "MB", against, used[FEW].peak_bytes / 1e6, 1.2)

    with ExitStack() as stack:
        clients = {count: stack.enter_context(serving(reading[count])) for count in listings}
        for question, (path, given) in QUESTIONS.items():
            least = dict.fromkeys(clients, math.inf)
            for _ in range(ROUNDS):
                for count, client in clients.items():
                    least[count] = min(least[count], _seconds(client, path, given))
            yield Figure(
                f"{store}, {question}, of {MANY:,} jobs", least[MANY] * 1e3, "ms", against, least[FEW] * 1e3, 1.5
            )


def _add_samples(flags: Sequence[str]) -> None:
    """The first five minutes of the newest jobs."""
    given = dict(zip((flag.removeprefix("--") for flag in flags[::2]), flags[1::2], strict=True))
    settings = Settings(**{**given, "data": Path(given["data"])})  # type: ignore[arg-type]
    series = (
        samples.Series(
            {"cluster": settings.cluster, "job": str(LAST_JOB - age), "step": "0", "instance": "n", "task": "0"},
            END - age * SECONDS_APART + 60 * np.arange(5),
            {"task.cpu_cores": np.ones(5), "task.rss_bytes": np.ones(5)},
        )
        for age in range(SAMPLED_JOBS)
    )
    assert not embedded.run(settings, lambda _: [samples.batches("task", series)], embedded.server_sinks(settings))


def _seconds(client: httpx.Client, path: str, given: dict[str, str | int]) -> float:
    began = time.perf_counter()
    answer = client.get(f"/api/v1/{path}", params=given).raise_for_status()
    took = time.perf_counter() - began
    assert any(answer.json().get(name) for name in ("jobs", "tracks", "rows")), answer.text
    return took
