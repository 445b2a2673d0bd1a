"""From the schedulers' files, through a real worker and Kafka, to the example's output."""

import csv
import json
import re
import shutil
import subprocess
import sys
import zlib
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from batchscope.runtime.kafka.reader import Reader
from batchscope.schemas import topics
from tests.support.history import T0, ended
from tests.support.registry import StubRegistry
from tests.support.slurm_jobs import LISTINGS

EXAMPLE = Path(__file__).parents[2] / "examples/subscriber.py"


def test_it_imports_only_what_it_claims():
    imported = set(re.findall(r"(?m)^\s*(?:from|import) (\w+)", EXAMPLE.read_text()))
    assert imported - sys.stdlib_module_names == {"confluent_kafka", "fastavro"}


def slurm_totals():
    runs, hours = Counter(), Counter()
    for row in csv.DictReader((LISTINGS / "sacct.finished.txt").read_text().splitlines(), delimiter="|"):
        if row["User"]:
            runs[row["User"]] += 1
            hours[row["User"]] += int(re.search(r"cpu=(\d+)", row["AllocTRES"])[1]) * int(row["ElapsedRaw"]) / 3600
    # Job 507 was cancelled while it waited, and only squeue shows it.
    runs["bob"] += 1
    return {user: (runs[user], pytest.approx(hours[user])) for user in runs}


def test_totals_are_exact_after_repeats_revisions_epochs_and_a_registry_outage(kafka, deploy, tmp_path):
    site = deploy(kafka=kafka.bootstrap)
    epoch = ended(JobStatus=2, RunInstanceID=0, JobCurrentStartDate=T0 + 100, EpochWriteDate=T0 + 3700)
    (tmp_path / "history.json").write_text(json.dumps([ended(), epoch, ended(2), ended()]))
    site.run("produce", "condor", tmp_path / "history.json")
    worker = site.start("process")
    site.wait_until_read("process", topics.HISTORY, topics.JOB_FACTS)
    worker.stop()

    with StubRegistry() as registry:
        env = {"BATCHSCOPE_SCHEMA_REGISTRY": registry.url}
        listings = [LISTINGS / name for name in ("sacct.finished.txt", "squeue.finished.txt")]
        site.run("produce", "slurm", *listings, env=env)
        registry.failing = 503
        worker = site.start("process", env=env)
        worker.wait_for("schema registry at")
        registry.failing = None
        site.wait_until_read("process", topics.SLURM_JOBS, topics.JOB_FACTS)
        worker.stop()
        name = topics.JOBS.full_name(site.prefix)
        alone = shutil.copy(EXAMPLE, tmp_path)
        command = [sys.executable, alone, "--kafka", kafka.bootstrap, "--topic", name, "--registry", registry.url]
        lines = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60).stdout.splitlines()

    totals = {row["user"]: (row["jobs"], row["core_hours"]) for row in map(json.loads, lines)}
    assert totals == {"ann": (2, 4.0), **slurm_totals()}
    assert site.progress("process", topics.DEAD_LETTERS)[1] == 0
    with closing(Reader(site.settings, "test")) as reader:
        messages = [m for p in range(3) for batch in reader.read(name, p, *reader.bounds(name, p)) for m in batch]
    assert all(message.partition == zlib.crc32(message.key) % 3 for message in messages)
    # The first worker's two jobs and one run, which the second did not make again, and then seven from each listing.
    assert Counter(message.value[0] for message in messages) == {0xC3: 3, 0: 14}
