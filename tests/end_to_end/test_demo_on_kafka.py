import csv
import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from batchscope.runtime.settings import Settings
from tests.support.pages import get
from tests.support.processes import Service, batchscope

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

ROOT = Path(__file__).parents[2]
# The two days end at different times.
TIMES = re.compile(r"_at$|_from$|_until$|^id$|^revision$")


def jobs_in(text):
    def cell(value):
        return pytest.approx(float(value), rel=1e-6) if re.fullmatch(r"\d+\.\d+(e[-+]\d+)?", value) else value

    rows = sorted(csv.DictReader(text.splitlines()), key=lambda row: (row["cluster"], row["job"], row["run"]))
    return [{name: cell(value) for name, value in row.items() if not TIMES.search(name)} for row in rows]


def test_it_ends_with_the_jobs_of_the_plain_demo_and_leaves_nothing_running(tmp_path):
    demo = Service(["demo", "--kafka", "--port", "0"], {}, tmp_path / "log", [sys.executable, ROOT / "dev"])
    try:
        batchscope("demo", "--data", tmp_path / "plain")
        expected = jobs_in(get(Settings(data=tmp_path / "plain"), "/jobs?format=csv"))
        demo.wait_for("All of it is in OpenSearch", 1000)
        pages = re.search(r"The pages: +(\S+)", demo.log)[1]
        assert jobs_in(httpx.get(f"{pages}jobs?format=csv", timeout=60).text) == expected
        assert len(expected) > 200
        assert "assemble-genome" in httpx.get(f"{pages}?cluster=synthetic", timeout=60).text
        assert httpx.get(re.search(r"Graphite: +(\S+)", demo.log)[1], timeout=60).json()

        for line in re.findall(r"(?m)^  (\S*python\S* .*)", demo.log):
            printed = subprocess.run(shlex.split(line), cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
            assert "chen" in printed
            assert "--kafka" not in line or json.loads(printed.partition("\n")[0])
        logs = {name: Path(path) for name, path in re.findall(r"(?m)^  (\S+) +(/\S+\.log)$", demo.log)}
        for name in ("worker", "to-opensearch", "to-graphite"):
            assert re.search(r"Reads .* Writes .*The first records have", logs[name].read_text(), re.DOTALL)
        started = psutil.Process(demo.process.pid).children(recursive=True)
    finally:
        demo.process.send_signal(signal.SIGINT)
    assert demo.process.wait(60) == 0, demo.log
    psutil.wait_procs(started, 10)
    assert [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE] == []
    assert not any(log.exists() for log in logs.values())
