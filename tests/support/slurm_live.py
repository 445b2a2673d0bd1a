"""Slurm's captured HTTP requests, and a client that sends them as Slurm does."""

import http.client
import json
import re
from collections import defaultdict

# Each capture, and its job of mixed loads.
CAPTURES = {
    "22.05": ("slurm/influxdb/requests.jsonl", "201"),
    "26.05": ("slurm/slurm-26.05/influxdb/requests-default.jsonl", "401"),
    "26.05 grouped": ("slurm/slurm-26.05/influxdb/requests-grouped.jsonl", "501"),
}


def captured(shared_data, name):
    return [json.loads(line) for line in (shared_data / CAPTURES[name][0]).read_text().splitlines()]


def post(port, body, path="/write?db=slurm&precision=s", headers=()):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("POST", path, body, dict(headers))
        return connection.getresponse().status
    finally:
        connection.close()


def replay(port, requests):
    for request in requests:
        assert post(port, request["body"].encode(), request["request_line"].split()[1], request["headers"]) == 204


def column_by_task(requests, column):
    """{(job, step, task): [(second, value)]}, found in the text without any of the product's code."""
    found = defaultdict(list)
    for line in "".join(request["body"] for request in requests).splitlines():
        value = re.search(rf"^{column},.* value=([^ ]+)|[ ,]{column}=([^i, ]+)", line)
        if value and (task := re.search(r"job=(\d+),.*step=([-\w]+),task=(\d+)", line)):
            job, step, rank = task.groups()
            step = "batch" if step in ("-5", "4294967291") else step
            found[job, step, rank].append((int(line.split()[-1]), float(value[1] or value[2])))
    return found


def task_row(second, cpu=1.0, job=7, **others):
    """One row in the format of 18.08 to 25.11."""
    fields = {"CPUFrequency": 2400, "CPUTime": cpu, "RSS": 100, "VMSize": 200, **others, "ReadMB": 0, "WriteMB": 0}
    lines = (f"{name},job={job},step=0,task=0,host=n1 value={value} {second}\n" for name, value in fields.items())
    return "".join(lines).encode()
