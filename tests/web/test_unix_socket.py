"""Real Unix users ask a real `serve` over its socket."""

import csv
import io
import json
import os
import pwd
import socket
import subprocess
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest

from batchscope import api
from batchscope.runtime import database
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch
from batchscope.stores.sqlite.store import SqliteStore
from batchscope.web.api import exports
from tests.support.jobs import AWKWARD_NAME, GIB, condor_job, load, slurm_job
from tests.support.ledger import feed
from tests.support.processes import COMMAND, Service, as_user, batchscope, eventually
from tests.support.stores import T0

pytestmark = pytest.mark.slow

# Accounts that every Debian machine has.
ONE, OTHER, LEADER = "daemon", "games", "nobody"
MANY = 12_000


@pytest.fixture(scope="module")
def site():
    # Not under pytest's own folder, which other users cannot enter.
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        data, path = Path(name, "data"), Path(name, "socket")
        with closing(database.connect(data / database.STORE_FILE)) as connection, connection:
            fill(SqliteStore(connection))
        env = {"BATCHSCOPE_SERVE_LEADERS": json.dumps({"lab": [LEADER]})}
        service = Service(["serve", "--data", data, "--socket", path], env, Path(name, "log"))
        try:
            service.wait_for("Serving on unix://")
            yield SimpleNamespace(data=data, path=path, url=f"unix://{path}", service=service)
            service.stop()
            assert not path.exists()
        finally:
            service.kill()


def fill(store):
    slurm_job(store, "1", user=ONE, account="lab", name=AWKWARD_NAME, cpu_seconds=7200)
    slurm_job(store, "2", user=OTHER, account="lab")
    slurm_job(store, "3", user=OTHER, account="own")
    for job in "123":
        load(store, [("n1", int(job), 1)], job)
    for index in range(6):
        slurm_job(store, str(11 + index), user="ana", array_job="10", array_tasks=str(index), peak_memory_bytes=GIB)
    for schedd in "st":
        condor_job(store, f"4.0@{schedd}")
    jobs = [SlurmJob(id=str(n), state="pending", user="many", submitted_at=T0 - n) for n in range(100, 100 + MANY)]
    feed(store, [SlurmJobBatch("beta", T0, jobs)])


def asked_by(user, site, *arguments):
    command = [*as_user(user), *COMMAND, *arguments]
    return subprocess.run(command, env=os.environ | {"BATCHSCOPE_SERVER": site.url}, capture_output=True, text=True)


def rows_for(user, site, *arguments):
    done = asked_by(user, site, *arguments, "--format", "jsonl")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(("user", "own", "hidden"), [(ONE, "1", "2"), (OTHER, "23", "1"), (LEADER, "12", "3")])
def test_each_user_sees_only_their_own_jobs_and_a_leader_the_accounts(site, user, own, hidden):
    assert sorted(row["job"] for row in rows_for(user, site, "jobs", "--all", "--whole")) == list(own)
    assert [row["core_hours"] for row in rows_for(user, site, "usage", "--by", "cluster")] == [8 * len(own)]
    assert asked_by(user, site, "job", own[-1]).returncode == 0
    rows = rows_for(user, site, "query", "task.cpu_cores", "--where", f"job={own[-1]}")
    assert {row["total"] for row in rows} == {int(own[-1])}
    for question in (["job", hidden], ["size", "10"], ["query", "task.cpu_cores", "--where", f"job={hidden}"]):
        refused = asked_by(user, site, *question)
        assert (refused.returncode, refused.stdout) == (1, ""), refused.stderr


def test_there_is_no_port_and_the_data_folder_is_closed(site):
    assert psutil.Process(site.service.process.pid).net_connections("inet") == []
    as_user(ONE)
    reader = {"user": pwd.getpwnam(ONE).pw_uid, "group": pwd.getpwnam(ONE).pw_gid, "extra_groups": []}
    assert subprocess.run(["ls", site.data.parent], capture_output=True, **reader).returncode == 0
    denied = subprocess.run(["head", "-c1", site.data / database.STORE_FILE], capture_output=True, text=True, **reader)
    assert "Permission denied" in denied.stderr
    refused = batchscope("serve", "--data", site.data, "--socket", f"{site.path}2", "--port", 0, expect=2)
    assert "serve_keys" in refused.stderr


@pytest.mark.parametrize(
    ("question", "status"),
    [
        ("jobs --all --cluster alpha", 0),
        ("jobs --all --format csv --whole", 0),
        ("jobs --user many --limit 1500 --format jsonl", 0),
        ("jobs --array 10 --sort waste --since 2020-01-01", 0),
        ("jobs --all fold", 0),
        ("jobs --all --node nowhere", 0),
        ("job 1", 0),
        ("job 10 --format json", 0),
        ("job 4.0", 1),
        ("job 999999", 1),
        ("size 10", 0),
        ("size 10 --format csv", 0),
        ("usage", 0),
        ("usage --by user,status --period day --timezone Asia/Tokyo --format jsonl", 0),
        ("usage --start 1999-01-01 --end 1999-02-01 --format csv", 0),
        ("usage --by colour", 2),
        ("query task.cpu_cores --by job --period 10m", 0),
        ("query task.cpu_seconds --where user=games --start 2020-01-01 --end 2020-02-01 --format csv", 0),
    ],
)
def test_a_command_prints_from_the_server_what_it_prints_from_the_store(site, question, status):
    local, remote = (
        batchscope(*question.split(), *where, expect=status)
        for where in (["--data", site.data], ["--server", site.url])
    )
    assert local.stdout or local.stderr
    assert (remote.stdout, remote.stderr.replace(site.url, str(site.data))) == (local.stdout, local.stderr)


@pytest.mark.parametrize("where", ["data", "server"])
def test_python_gets_rows_of_plain_values(site, where):
    given = {"data": site.data} if where == "data" else {"server": site.url}
    jobs = api.jobs(account="lab", cluster="alpha", **given)
    assert [(row["job"], row["cpu_efficiency"]) for row in jobs] == [("1", 0.25), ("2", 0.25)]
    assert len(api.jobs(user="many", **given)) == MANY
    assert api.job(1, **given)["job"]["name"] == AWKWARD_NAME
    [total] = api.usage(by="account", user=OTHER, account="own", start=T0, end=T0 + 1800, **given)
    assert (total["account"], total["core_hours"]) == ("own", 4)
    [sized] = api.size(10, **given)
    assert (sized["completed"], sized["most_peak_memory_bytes"], sized["request"]) == (6, GIB, "#SBATCH --mem=1280M")
    with pytest.raises(api.BatchscopeError, match="period"):
        api.usage(period="fortnight", **given)


def test_stalled_exports_hold_up_nobody_and_one_more_is_refused(site):
    path = "/api/v1/jobs?whole=true&format=jsonl"
    with httpx.Client(transport=httpx.HTTPTransport(uds=str(site.path)), base_url="http://localhost") as client:
        with ExitStack() as stack:
            for _ in range(exports.MOST_EACH):
                stalled = stack.enter_context(socket.socket(socket.AF_UNIX))
                stalled.connect(str(site.path))
                stalled.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
                assert stalled.recv(12) == b"HTTP/1.1 200"
            assert client.get(path).status_code == 429
            assert client.get("/api/v1/jobs/1").status_code == 200
            assert len(rows_for(ONE, site, "jobs", "--whole")) == 1

        def exported():
            reply = client.get("/api/v1/jobs", params={"whole": True, "format": "csv", "cluster": "alpha"})
            assert reply.status_code == 200
            return list(csv.DictReader(io.StringIO(reply.text)))

        assert f"'{AWKWARD_NAME}" in [row["name"] for row in eventually(exported)]
        assert client.get("/api/v1/jobs?whole=true").status_code == 400


def test_a_server_that_is_not_there_is_named(tmp_path):
    refused = batchscope("jobs", "--server", f"unix://{tmp_path}/socket", expect=1)
    assert f"unix://{tmp_path}/socket: it does not answer" in refused.stderr
