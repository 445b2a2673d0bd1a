"""CPU and memory of one poll of whole job ads: producer, Kafka, worker, Graphite, and documents ready to be sent.

The queue is a file as `condor_q -long` prints it. BENCH_JOBS sets its size, and a million takes 3 GB of disk. It is
a first poll, so every job's document is made. The servers' own CPU is not counted. TEST_KAFKA and TEST_GRAPHITE name
servers that are already running.
"""

import json
import os
import random
import re
import signal
import sqlite3
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple, cast

import httpx
from confluent_kafka.admin import AdminClient

import batchscope
from batchscope.consumers import subscription
from batchscope.consumers.condor.ads import AdSink
from batchscope.consumers.sinks import Driver
from batchscope.processors.jobs import facts
from batchscope.processors.jobs.fold import LedgerFold
from batchscope.producers.condor import files
from batchscope.runtime.kafka import client
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.lifecycle import stopping
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, documents, topics
from batchscope.schemas.ads import PollEvent
from batchscope.schemas.collections.condor import JOBS
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.documents import Collection, Document, Store
from batchscope.schemas.job_facts import JobFacts
from benchmarks import services
from benchmarks.measure import Figure, cpu_seconds, usage_of
from deploy.local import Graphite, GraphiteAddress, Kafka

GOAL_JOBS = 1_000_000
# What a run over this many costs is start-up, which a smaller run must not multiply.
FEW_JOBS = 1000
LEDGER_JOBS = 30_000
USERS = 500
RUNNING_SHARE = 0.3
QUEUE = Path(batchscope.__file__).parent / "samples/condor/queue.long"
_STATUSES = {"1": "idle", "2": "running"}


class _Used(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float


def figures(scratch: Path) -> Iterator[Figure]:
    jobs = int(os.environ.get("BENCH_JOBS", GOAL_JOBS))
    with ExitStack() as stack:
        kafka = os.environ.get("TEST_KAFKA") or stack.enter_context(Kafka()).bootstrap
        graphite = os.environ.get("TEST_GRAPHITE") or stack.enter_context(Graphite()).variables()["TEST_GRAPHITE"]
        used = _poll(jobs, scratch, kafka, GraphiteAddress.parse(graphite))
        seconds = {name: usage.cpu_seconds for name, usage in used.items()}
        work = f"{jobs:,} whole job ads"
        if jobs != GOAL_JOBS:
            work += f", scaled to {GOAL_JOBS:,}"
            for name, few in _poll(FEW_JOBS, scratch, kafka, GraphiteAddress.parse(graphite)).items():
                seconds[name] += (seconds[name] - few.cpu_seconds) / (jobs - FEW_JOBS) * (GOAL_JOBS - jobs)
    for name, usage in used.items():
        yield Figure(f"{work}: {name}", seconds[name], "CPU seconds")
        yield Figure(f"{jobs:,} whole job ads: peak memory of {name}", usage.peak_megabytes, "MB", goal=1000)
    yield Figure(f"{work}: to Graphite and to ready documents", sum(seconds.values()), "CPU seconds", goal=200)
    yield Figure(f"{work}: the ledger's share of that", _ledger_seconds(scratch), "CPU seconds")


def _ledger_seconds(scratch: Path) -> float:
    """Making the facts, folding them and encoding the records, in this process, multiplied out."""
    _write_queue(queue := scratch / "share.long", LEDGER_JOBS, int(time.time()))
    events = [item for item in files.read([queue], Settings()) if isinstance(item, PollEvent) and item.chunk]

    def work() -> None:
        fold = LedgerFold(sqlite3.connect(""), Settings())
        for event in events:
            for batch in facts.of_poll(event.cluster, event.chunk.jobs if event.chunk else (), event.polled_at):
                carried = cast("JobFacts", codec.decode(topics.JOB_FACTS, codec.encode(batch), ""))
                for result in fold.apply([carried]).results:
                    codec.encode(result)

    return cpu_seconds(work, repeats=1) * GOAL_JOBS / LEDGER_JOBS


def _poll(jobs: int, scratch: Path, kafka: str, graphite: GraphiteAddress) -> dict[str, _Used]:
    """What each process used, from its start until the poll has arrived."""
    name, now = f"bench{uuid.uuid4().hex[:12]}", int(time.time())
    queue = scratch / f"{name}.long"
    expected = _write_queue(queue, jobs, now)
    named = {"kafka": kafka, "prefix": name, "cluster": name, "graphite": f"{graphite.host}:{graphite.pickle_port}"}
    env = {f"BATCHSCOPE_{key.upper()}": value for key, value in named.items()}
    settings = Settings(kafka=kafka, prefix=name)
    commands = {
        "process": services.batchscope("process"),
        "consume graphite": services.batchscope("consume", "graphite"),
        "documents": [sys.executable, "-m", __name__, kafka, name],
    }
    env["PYTHONPATH"] = str(Path(__file__).parent.parent)
    with ExitStack() as stack:
        stack.callback(_delete_topics, settings)
        started = {
            stage: stack.enter_context(services.running(command, scratch / name / stage, env))
            for stage, command in commands.items()
        }
        producer = usage_of(services.batchscope("produce", "condor", str(queue)), env, cwd=scratch / name)
        for is_done in (
            lambda: _has_read(settings, "documents", topics.ADS),
            lambda: _has_read(settings, "process", topics.ADS, topics.JOB_FACTS),
            lambda: _in_graphite(graphite, name, now) == expected,
            lambda: _has_read(settings, "graphite", topics.STATISTICS, topics.POOL_POINTS),
        ):
            services.wait_until(is_done, *started.values())
        used = {"produce": _Used(producer.cpu_seconds, producer.peak_bytes / 1e6)}
        used |= {stage: _Used(each.cpu_seconds(), each.peak_megabytes()) for stage, each in started.items()}
        started["documents"].process.terminate()
        started["documents"].process.wait(60)
    made = json.loads(started["documents"].log.read_text().splitlines()[-1])
    assert made == expected, f"documents of {made} from ads of {expected}"
    return used


def _has_read(settings: Settings, group: str, *subscribed: topics.Topic) -> bool:
    names = [topic.full_name(settings.prefix) for topic in subscribed]
    places = [(name, partition) for name in names for partition in range(settings.kafka_partitions)]
    with closing(Reader(settings, group)) as reader:
        return all(reader.committed(*place) == reader.bounds(*place)[1] for place in places)


def _in_graphite(graphite: GraphiteAddress, cluster: str, polled_at: int) -> dict[str, float]:
    target = f"aliasByNode(clusters.{cluster}.jobs.totals.{{idle,running}}.totals.count, 4)"
    asked = {"target": target, "from": str(polled_at - 120), "format": "json", "noCache": "1"}
    answer = httpx.get(f"{graphite.url}/render", params=asked, timeout=60).raise_for_status().json()
    return {series["target"]: value for series in answer for value, _ in series["datapoints"] if value}


def _delete_topics(settings: Settings) -> None:
    kafka = AdminClient(client.config(settings))
    for deleted in kafka.delete_topics([topic.full_name(settings.prefix) for topic in topics.ALL]).values():
        deleted.exception()


def _write_queue(path: Path, jobs: int, now: int) -> Counter[str]:
    """The sample's jobs, in clusters of 1 to 200 from many users. Returns how many have each status."""
    chance = random.Random(0)
    printed = [dict(re.findall(r"(?m)^(\w+) = (.*)$", ad)) for ad in QUEUE.read_text().split("\n\n")]
    vanilla = [ad for ad in printed if ad.get("JobUniverse") == "5"]
    counts: Counter[str] = Counter()
    with path.open("w") as file:
        while left := jobs - counts.total():
            status = "2" if chance.random() < RUNNING_SHARE else "1"
            model = chance.choice([ad for ad in vanilla if ad["JobStatus"] == status])
            size = min(chance.randint(1, 200), left)
            file.writelines(_cluster(model, counts.total() + 1, size, now, chance))
            counts[_STATUSES[status]] += size
    return counts


def _cluster(model: dict[str, str], number: int, size: int, now: int, chance: random.Random) -> Iterator[str]:
    user, submitted = f"user{chance.randrange(USERS)}", now - chance.randint(60, 200_000)
    ad = {name: value.replace(model["Owner"].strip('"'), user) for name, value in model.items()}
    ad |= {"ClusterId": f"{number}", "Iwd": f'"/home/{user}/run{number}"', "ServerTime": f"{now}"}
    ad |= dict.fromkeys(["QDate", "EnteredCurrentStatus"], f"{submitted}")
    lines = {name: f"{name} = {value}\n" for name, value in ad.items()}
    for process in range(size):
        own: dict[str, object] = {
            "ProcId": process,
            "GlobalJobId": f'"submit{number % 10}.example.org#{number}.{process}#{submitted}"',
            "Args": f'"--seed {chance.getrandbits(32)}"',
            "Out": f'"out/{number}.{process}.out"',
            "Err": f'"out/{number}.{process}.err"',
        }
        if model["JobStatus"] == "2":
            own |= _progress(chance.randint(submitted, now - 1), now, chance)
        lines.update((name, f"{name} = {value}\n") for name, value in own.items())
        yield "".join(lines.values()) + "\n"


def _progress(start: int, now: int, chance: random.Random) -> dict[str, object]:
    memory, disk = chance.randint(50_000, 4_000_000), chance.randint(1000, 9_000_000)
    node, received = f"node{chance.randrange(10_000)}.example.org", chance.randrange(10**9)
    return {
        **dict.fromkeys(["JobStartDate", "JobCurrentStartDate", "JobCurrentStartExecutingDate"], start),
        **dict.fromkeys(["EnteredCurrentStatus", "LastMatchTime", "ShadowBday"], start),
        **dict.fromkeys(["ResidentSetSize_RAW", "ImageSize_RAW"], memory),
        **dict.fromkeys(["ResidentSetSize", "ImageSize"], memory - memory % 25_000 + 25_000),
        "LastJobLeaseRenewal": now - chance.randrange(300),
        "RemoteUserCpu": float(chance.randrange(now - start)),
        "RemoteSysCpu": float(chance.randrange(100)),
        "CpusUsage": round(chance.uniform(0.01, 1), 15),
        "DiskUsage_RAW": disk,
        "DiskUsage": disk - disk % 25_000 + 25_000,
        "BytesRecvd": float(received),
        "RemoteHost": f'"slot1_{chance.randint(1, 64)}@{node}"',
        "PublicClaimId": f'"<{node}:9618>#{start}#{chance.randrange(1000)}#..."',
        "TransferInputStats": f"[ CedarSizeBytesTotal = {received}; CedarFilesCountTotal = 3 ]",
    }


class _ReadyDocuments:
    """In a store's place: it encodes each job's document, counts it and drops it. The sink's own notes are kept."""

    def __init__(self) -> None:
        self.by_status: Counter[str] = Counter()
        self._notes: dict[str, dict[str, Document]] = {}

    def put(self, collection: Collection, made: Sequence[Document]) -> list[DeadLetter]:
        for document in made:
            documents.encode(collection, document)
        if collection is JOBS:
            self.by_status.update(document.body["status"] for document in made)
        else:
            self._notes.setdefault(collection.name, {}).update((document.id, document) for document in made)
        return []

    def get(self, collection: Collection, ids: Sequence[str]) -> list[Document]:
        return [document for document in self.find(collection) if document.id in ids]

    def find(self, collection: Collection, *_where: object, **_options: object) -> Iterator[Document]:
        return iter(self._notes.get(collection.name, {}).values())


def _consume_documents(settings: Settings) -> None:
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    store = _ReadyDocuments()
    driver = Driver([topics.ADS], lambda _: AdSink(cast("Store", store), settings))
    subscription.consume(settings, "documents", driver, driver.open(settings))
    print(json.dumps(store.by_status))


if __name__ == "__main__":
    _consume_documents(Settings(kafka=sys.argv[1], prefix=sys.argv[2]))
