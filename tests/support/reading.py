"""Reads results back as a user would: through the command line, and from the servers' own HTTP interfaces."""

import json
from datetime import datetime

import httpx
from typer.testing import CliRunner

from batchscope.cli.main import application


def command(*arguments):
    """The stdout of a command that only reads. It runs in this process, which saves a second a call."""
    result = CliRunner().invoke(application(), list(map(str, arguments)))
    assert result.exit_code == 0, result.exception
    return result.stdout


def query(store, metric, *arguments):
    """`store` is the flags that name one."""
    rows = [json.loads(line) for line in command("query", metric, *arguments, "--format", "jsonl", *store).splitlines()]
    return [{**row, "time": int(datetime.fromisoformat(row["time"]).timestamp())} for row in rows]


def render(graphite, target, start, end):
    """{path: {time: value}} from Graphite's /render."""
    asked = {"target": target, "from": start - 1, "until": end, "format": "json"}
    answer = httpx.get(f"{graphite.url}/render", params=asked, timeout=30).raise_for_status().json()
    return {s["target"]: {time: value for value, time in s["datapoints"] if value is not None} for s in answer}


def search(url, index, words="*"):
    """The documents that a Lucene query finds, as typed in Kibana."""
    answer = httpx.get(f"{url}/{index}/_search", params={"q": words, "size": 1000}, timeout=30)
    assert answer.status_code == 200, answer.text
    return [hit["_source"] for hit in answer.json()["hits"]["hits"]]
