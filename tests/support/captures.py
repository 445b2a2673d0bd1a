"""What the captures hold, computed straight from the files without any of the product's code."""

import csv
import json
from collections import Counter, defaultdict
from itertools import pairwise

import h5py

from tests.support.minutes import Sample

AMOUNTS = {
    "task.cpu_seconds": ("CPUTime", 1),
    "task.read_bytes": ("ReadMB", 2**20),
    "task.write_bytes": ("WriteMB", 2**20),
}
LEVELS = {"task.rss_bytes": "RSS", "task.vm_bytes": "VMSize"}
STATUSES = {1: "idle", 2: "running", 4: "completed", 5: "held"}


def task_samples(paths, cluster):
    samples = []
    for path in paths:
        job, step, _ = path.stem.split("_", 2)
        with h5py.File(path) as file:
            for node in file:
                for task, table in file[node].get("Tasks", {}).items():
                    samples += _samples_of((cluster, job, step, node, task), table[()])
    return samples


def _samples_of(entity, table):
    by_second = defaultdict(list)
    for row in table:
        by_second[int(row["EpochTime"])].append(row)
    previous = None
    for second, rows in sorted(by_second.items()):
        for metric, column in LEVELS.items():
            yield Sample(entity, second, metric, max(int(row[column]) for row in rows) * 1024)
        for metric, (column, factor) in AMOUNTS.items():
            amount = sum(float(row[column]) * factor for row in rows)
            if previous is not None or amount:  # the zeros of Slurm's first row measure nothing
                yield Sample(entity, second, metric, amount)
        if previous is not None:
            cores = sum(float(row["CPUTime"]) for row in rows) / (second - previous)
            yield Sample(entity, second, "task.cpu_cores", cores)
        previous = second


def node_samples(paths, cluster):
    """Power and Lustre's reads. Each step's copy is an origin of the node's one series."""
    samples = []
    for path in paths:
        with h5py.File(path) as file:
            for node, tables in file.items():
                found = []
                if "Energy" in tables:
                    watts = _highest_by_second(tables["Energy"][()], "Power")
                    found += [(second, "node.power_watts", value) for second, value in watts if value]
                if "Filesystem" in tables:
                    totals = _highest_by_second(tables["Filesystem"][1:], "Reads")  # Slurm starts with zeros
                    for (then, before), (second, reads) in pairwise(totals):
                        found.append((second, "node.lustre_reads_per_second", (reads - before) / (second - then)))
                samples += [Sample((cluster, "", "", node, ""), *sample, path.stem) for sample in found]
    return samples


def _highest_by_second(table, column):
    return sorted(dict(sorted((int(row["EpochTime"]), int(row[column])) for row in table)).items())


def slurm_runs(sacct_text):
    """The user, state and seconds of each run, by job and submit time."""
    rows = csv.DictReader(sacct_text.read_text().splitlines(), delimiter="|")
    return {
        (row["JobIDRaw"], int(row["Submit"])): (row["User"], row["State"].split()[0].lower(), int(row["ElapsedRaw"]))
        for row in rows
        if row["User"]
    }


def jobs_by_user_and_status(queue_json):
    return Counter((ad["Owner"], STATUSES[ad["JobStatus"]]) for ad in json.loads(queue_json.read_text()))


def slots_by_state(startd_json):
    return Counter(ad["State"] for ad in json.loads(startd_json.read_text()))


def fifemon_points(path):
    """What Fifemon's own probe reported, by path below the namespace."""
    pairs = (line.rsplit(" ", 1) for line in path.read_text().splitlines())
    return {name.removeprefix("clusters.mypool."): float(value) for name, value in pairs}


def kernel_nanoseconds(workload):
    totals = Counter()
    with (workload / "pmc_perf.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            totals[row["Kernel_Name"]] += int(row["End_Timestamp"]) - int(row["Start_Timestamp"])
    return totals
