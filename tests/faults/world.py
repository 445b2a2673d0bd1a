"""Made-up input of all four sources, in pieces that can be delivered in any order, and what it must add up to."""

import json
import math
import random
import time
from collections import Counter

import h5py
import numpy as np
import pytest
from msgspec import structs

from batchscope.schemas.samples import SampleBatch, Series
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch
from tests.support import captures
from tests.support.minutes import Sample, assert_same, direct, direct_hours
from tests.support.reading import query, render, search
from tests.support.rocm import write_workload

DAY = 86400
LEAVES = ("count", "min", "max", "sum", "total")
HOST_METRIC = "host.cpu_used_percent"
TASK_METRICS = ("task.cpu_seconds", "task.rss_bytes")
USERS = ("ana", "ben", "chen")
ROW = np.dtype(
    [(name, "<u8") for name in ("ElapsedTime", "EpochTime", "CPUFrequency", "RSS", "VMSize", "Pages")]
    + [(name, "<f8") for name in ("CPUTime", "CPUUtilization", "ReadMB", "WriteMB")]
)
# Makes a poll's documents larger than the requests that the harness's OpenSearch takes.
PADDING = "x" * 2000


class World:
    def __init__(self, folder, cluster, seed):
        self._chance = random.Random(seed)
        self.cluster = cluster
        now = int(time.time()) // 60 * 60
        # Both stretches arrive mixed, so that one of them is always days late.
        self._starts = (now - 3 * DAY, now - 1200)
        folder.mkdir()
        self.profiles = [self._profile(folder, job, node) for job in range(1, 5) for node in range(4)]
        self.host_batches, self._host_samples = self._hosts()
        self._queues = {}
        self.polls = [self._poll(folder, start + 60 * minute) for start in self._starts for minute in (0, 2)]
        self._history_seconds = Counter()
        # By job, run and user: the status, the core-seconds and the CPU seconds.
        self._ledger = {}
        self.slurm_batches = self._slurm_jobs()
        self.history = [self._ended_job(number) for number in range(60)]
        self.workload = self._workload(folder)

    def _profile(self, folder, job, node):
        path = folder / f"{job}_0_n{node}.h5"
        start = self._starts[job % 2] + self._chance.randrange(60)
        with h5py.File(path, "w") as file:
            group = file.create_group(f"n{node}")
            group.attrs["Node Name"] = np.array([f"n{node}".encode()])
            for task in range(2):
                table = np.zeros(40, ROW)
                table["ElapsedTime"] = 5 * np.arange(1, 41)
                table["EpochTime"] = start + table["ElapsedTime"]
                table["RSS"] = [self._chance.randrange(1, 10**7) for _ in table]
                table["CPUTime"][1:] = [self._chance.uniform(0, 5) for _ in table[1:]]
                group[f"Tasks/{2 * node + task}"] = table
        return path

    def _slurm_jobs(self):
        """Each run as it waits, runs and ends in the queue, and as sacct has it. Only the profiles give jobs 1 to 4
        their CPU time. Job 5 is requeued, the id 6 is used again, and the end of job 7 is never seen."""
        runs = []
        sampled = captures.task_samples(self.profiles, self.cluster)
        for job in "1234":
            own = [sample for sample in sampled if sample.entity[1] == job]
            used = math.fsum(sample.value for sample in own if sample.metric == "task.cpu_seconds")
            runs.append((job, 0, "ana", "completed", min(s.second for s in own), max(s.second for s in own), used))
        early, late = self._starts
        runs += [("5", 0, "ben", "requeued", early, early + 90, 70), ("5", 1, "ben", "failed", late, late + 30, 20)]
        runs += [("6", 0, "ana", "completed", early, early + 50, 10), ("6", 0, "chen", "timeout", late, late + 70, 5)]

        batches = []
        for job, run, user, state, start, end, used in runs:
            self._ledger[job, run, user] = (state, 8 * (end - start), used)
            known = {"id": job, "user": user, "cpus": 8, "submitted_at": start - 30}
            started = {**known, "started_at": start, "nodes": "n[0-3]"}
            recorded = None if job in "1234" else used
            for seen_at, record in (
                (start - 10, SlurmJob(state="pending", **known)),
                (start + 10, SlurmJob(state="running", **started)),
                (end + 60, SlurmJob(state=state, ended_at=end, accounted=True, cpu_seconds=recorded, **started)),
            ):
                batches.append(SlurmJobBatch(self.cluster, seen_at, [record]))
        lost = SlurmJob(id="7", state="running", user="ben", cpus=8, submitted_at=late, started_at=late)
        self._ledger["7", 0, "ben"] = ("unknown", 8 * 40, None)
        return [
            *batches,
            SlurmJobBatch(self.cluster, late + 40, [lost]),
            SlurmJobBatch(self.cluster, late + 500, [], True),
        ]

    def _hosts(self):
        batches, samples = [], []
        for node in range(8):
            dimensions = {"cluster": self.cluster, "group": f"g{node % 2}", "instance": f"n{node}"}
            for second in (start + step for start in self._starts for step in range(node, 240, 10)):
                value = self._chance.uniform(0, 100)
                series = Series(dimensions, np.array([second]), {HOST_METRIC: np.array([value])})
                batches.append(SampleBatch("host", [series]))
                samples.append(Sample(tuple(dimensions.values()), second, HOST_METRIC, value))
        return batches, samples

    def _poll(self, folder, moment):
        jobs = [
            {"ClusterId": number, "ProcId": 0, "GlobalJobId": f"s#{number}.0#1", "MyType": "Job", "Padding": PADDING}
            | {"Owner": self._chance.choice(USERS), "JobStatus": self._chance.choice([1, 2, 5]), "ServerTime": moment}
            for number in self._chance.sample(range(1, 80), 40)
        ]
        self._queues[moment] = jobs
        path = folder / f"queue-{moment}.json"
        path.write_text(json.dumps(jobs))
        return path

    def _ended_job(self, number):
        user, wall = self._chance.choice(USERS), self._chance.randrange(1, 10_000)
        ended = self._chance.choice(self._starts) + self._chance.randrange(120)
        self._history_seconds[user, ended // 60 * 60] += 2 * wall
        self._ledger[f"{100 + number}.0@s", None, user] = ("completed", 2 * wall, None)
        ad = {"ClusterId": 100 + number, "ProcId": 0, "GlobalJobId": f"s#{100 + number}.0#1", "Owner": user}
        ad |= {"JobStatus": 4, "ExitCode": 0, "CompletionDate": ended, "RemoteWallClockTime": wall, "RequestCpus": 2}
        return "".join(f"{name} = {json.dumps(value)}\n" for name, value in ad.items()) + "*** Offset = 0\n"

    def _workload(self, folder):
        starts = range(10**12, 10**12 + 200 * 10**9, 10**9)
        dispatches = [(f"k{self._chance.randrange(5)}", 0, at, at + self._chance.randrange(10**8)) for at in starts]
        return write_workload(folder / "workload", dispatches)

    def check_opensearch(self, url, prefix):
        store = ["--elasticsearch", url, "--prefix", prefix]
        for metrics, samples, lowest, levels in self._sampled():
            for level in (lowest, *levels):
                found = {
                    (tuple(row[name] for name in level), row["time"], metric): tuple(map(row.get, LEAVES))
                    for metric in metrics
                    for row in query(store, metric, "--by", ",".join(level))
                }
                assert_same(found, direct(samples, [level], lowest))

        counted = query(store, "jobs.count", "--by", "user")
        assert {(row["user"], row["time"]): row["total"] for row in counted if row["total"]} == Counter(
            (job["Owner"], moment) for moment, jobs in self._queues.items() for job in jobs
        )
        current = {(job["job"], job["user"]) for job in search(url, f"{prefix}-condor-jobs-*")}
        assert current == {(f"{job['ClusterId']}.0@s", job["Owner"]) for job in self._queues[max(self._queues)]}

        used = query(store, "history.core_seconds", "--by", "user")
        assert {(row["user"], row["time"]): row["sum"] for row in used} == self._history_seconds
        assert len(search(url, f"{prefix}-condor-history-*")) == len(self.history)

        kernels = query(store, "gpu.kernel_seconds")
        assert sum(row["count"] for row in kernels) == 200
        expected = captures.kernel_nanoseconds(self.workload).total() / 1e9
        assert math.isclose(sum(row["sum"] for row in kernels), expected, rel_tol=1e-9)
        assert len(search(url, f"{prefix}-gpu-workloads-*")) == 1

    def check_hours(self, url, prefix):
        """The stored documents of the hours that are over, and then all hours as a query gives them."""
        over = (time.time() - 60) // 3600 * 3600
        stored = [hour for hour in search(url, f"{prefix}-hours-v1-*") if hour["@timestamp"] < over]
        for metrics, samples, lowest, levels in self._sampled():
            for level in (lowest, ("cluster",)):
                found = {
                    (tuple(hour[name] for name in level), hour["@timestamp"], metric): (
                        *(own[leaf] for leaf in LEAVES[:4]),
                        own["total"] / own["minutes"] if "total" in own else None,
                    )
                    for hour in stored
                    for metric in metrics
                    if hour["level"] == "+".join(sorted(level)) and (own := hour.get("metrics", {}).get(metric))
                }
                assert_same(found, {k: v for k, v in direct_hours(samples, [level], lowest).items() if k[1] < over})
            flags = ["--elasticsearch", url, "--prefix", prefix, "--period", "1h"]
            found = {
                (tuple(row[name] for name in levels[0]), row["time"], metric): tuple(map(row.get, LEAVES))
                for metric in metrics
                for row in query(flags, metric, "--by", ",".join(levels[0]))
            }
            assert_same(found, direct_hours(samples, [levels[0]], lowest))

    def check_ledger(self, url, prefix, published):
        """In the index, and as a subscriber gets it from these messages of the topic."""
        queued = {f"{job['ClusterId']}.0@s" for jobs in self._queues.values() for job in jobs}
        expected = {key: pytest.approx(figures) for key, figures in self._ledger.items()}
        for job in self._queues[max(self._queues)]:
            queued.remove(f"{job['ClusterId']}.0@s")
            expected[f"{job['ClusterId']}.0@s", None, job["Owner"]] = (captures.STATUSES[job["JobStatus"]], None, None)

        best = {job.id: structs.asdict(job) for job in sorted(published, key=lambda job: job.revision)}
        for records in (search(url, f"{prefix}-ledger-v1"), best.values()):
            counted = [job for job in records if job["in_totals"]]
            left = [job for job in counted if job["job"] in queued]
            assert sorted((job["job"], job["status"]) for job in left) == sorted((job, "unknown") for job in queued)
            assert len(counted) == len(left) + len(expected)
            assert expected == {
                (job["job"], job.get("run"), job["user"]): (
                    job["status"],
                    job.get("core_hours") and job["core_hours"] * 3600,
                    job.get("cpu_seconds"),
                )
                for job in counted
                if job not in left
            }
        hours = Counter()
        for hour in search(url, f"{prefix}-job-hours-v1"):
            hours[hour["job"]] += hour["minutes"]
        sampled = {(s.entity[1], s.second // 60) for s in captures.task_samples(self.profiles, self.cluster)}
        assert hours == Counter(job for job, _ in sampled)

    def check_graphite(self, graphite):
        span = (self._starts[0], self._starts[1] + 600)
        stem = f"clusters.{self.cluster}"
        for metrics, samples, lowest, _ in self._sampled():
            found = {}
            for metric in metrics:
                path = f"{stem}.stats.{metric.replace('.', '.all.')}"
                series = render(graphite, f"{path}.*", *span)
                for minute in series.get(f"{path}.count", ()):
                    leaves = tuple(series.get(f"{path}.{leaf}", {}).get(minute) for leaf in LEAVES)
                    assert None not in leaves[:4]
                    found[(self.cluster,), minute, metric] = leaves
            assert_same(found, direct(samples, [("cluster",)], lowest))
        path = f"{stem}.jobs.totals.held.totals.count"
        held = {moment: sum(job["JobStatus"] == 5 for job in jobs) for moment, jobs in self._queues.items()}
        assert render(graphite, path, *span) == {path: held}

    def _sampled(self):
        tasks = [s for s in captures.task_samples(self.profiles, self.cluster) if s.metric in TASK_METRICS]
        yield TASK_METRICS, tasks, ("cluster", "job", "step", "instance", "task"), [("cluster", "job"), ("cluster",)]
        yield [HOST_METRIC], self._host_samples, ("cluster", "group", "instance"), [("cluster", "group"), ("cluster",)]
