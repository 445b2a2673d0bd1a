"""From a real Slurm to a real mail server, Alertmanager and Prometheus."""

import json
import re
import subprocess
import time
from contextlib import closing

import httpx
import pytest

from deploy.local import Alertmanager, Prometheus, Slurm
from tests.conftest import running
from tests.support.alerts import MailServer
from tests.support.processes import Service, batchscope, eventually
from tests.support.web import serving

pytestmark = pytest.mark.slow


def test_an_idle_job_is_mailed_once_and_its_alert_ends_with_it(tmp_path):
    with (
        running(Slurm(["FirstJobId=80000"])) as slurm,
        running(Alertmanager()) as manager,
        closing(MailServer().start()) as mail,
    ):
        user = (*slurm.users, slurm.administrator)[0]
        settings = {"data": tmp_path, "host_sample_seconds": 1, "publish_seconds": 0.5, "poll_seconds": 5}
        settings |= {"alert_idle_minutes": 1, "alert_every_seconds": 1, "alert_user_gap_hours": 0}
        settings |= {"alert_smtp": mail.url, "alert_operators": "ops@example.org", "alert_user_mail": "on"}
        settings |= {"alert_mail_domain": "example.org", "alert_alertmanagers": manager.url}
        env = slurm.environment | {f"BATCHSCOPE_{name.upper()}": str(value) for name, value in settings.items()}
        services = []

        def start(*arguments):
            services.append(Service(arguments, env, tmp_path / f"log-{len(services)}"))
            return services[-1]

        def expect(*firing):
            alerts = httpx.get(f"{manager.url}/api/v2/alerts").json()
            labels = [each["labels"] for each in alerts]
            assert sorted((each["alertname"], each.get("job_id") or each["node"]) for each in labels) == list(firing)
            return alerts

        try:
            (site := start("run", "--host", "--slurm-jobs", "--serve", "--port", 0)).wait_for("Serving on")
            pages = re.search(r"Serving on (\S+)/", site.log)[1]
            assert "The alert service is not running" in httpx.get(f"{pages}/alerts").text
            first = start("alerts", "--send")
            job = slurm.submit("sleep 900", "-c4", "-J", "<b>nap</b>", "-w", "node01", user=user)
            eventually(lambda: expect(("idle_cores", job)), 300)
            first.kill()

            second = start("alerts", "--send")
            slurm.run("scontrol", "update", "NodeName=node02", "State=DRAIN", "Reason=bad DIMM | slot 3")
            alerts = eventually(lambda: expect(("idle_cores", job), ("node_down", "node02")))
            assert any(each["annotations"]["summary"].endswith("UTC: bad DIMM | slot 3") for each in alerts)
            assert "(&lt;b&gt;nap&lt;/b&gt;) kept 0.0 of its 4 cores busy" in httpx.get(f"{pages}/alerts").text
            assert 'batchscope_alerts{rule="idle_cores"} 1.0' in httpx.get(f"{pages}/prometheus").text
            assert "not running" not in batchscope("doctor", env=env).stdout

            slurm.run("scancel", job)
            eventually(lambda: expect(("node_down", "node02")))
            second.stop()
            site.stop()
        finally:
            for service in services:
                service.kill()
                print(service.log)
        assert [(to, each["Subject"]) for to, each in mail.mails] == [
            ([f"{user}@example.org"], "[batchscope] idle_cores"),
            (["ops@example.org"], "[batchscope] node_down"),
        ]


def test_prometheus_scrapes_what_query_says(demo_data):
    def asked(metric, by, *where):
        """The newest minute's totals."""
        flags = ["--by", ",".join(by), *(f"--where={each}" for each in where), "--start", "1d", "--format", "jsonl"]
        rows = list(map(json.loads, batchscope("query", metric, *flags, "--data", demo_data).stdout.splitlines()))
        newest = max(row["time"] for row in rows)
        return {tuple(row[key] for key in by): row["total"] for row in rows if row["time"] == newest}

    with (
        serving("--data", demo_data, prometheus_users=2) as client,
        running(Prometheus([client.base_url.netloc.decode()])) as server,
    ):

        def scraped(series, *labels):
            found = httpx.get(f"{server.url}/api/v1/query", params={"query": f"batchscope_{series}"}).json()["data"]
            assert found["result"]
            return {tuple(map(each["metric"].get, labels)): float(each["value"][1]) for each in found["result"]}

        eventually(lambda: scraped("jobs"), 60)
        assert scraped('jobs{scheduler="slurm"}', "state", "partition") == asked("queue.jobs", ["state", "partition"])
        assert scraped('jobs{scheduler="htcondor"}', "state") == asked("jobs.count", ["status"])
        assert scraped("nodes", "state") == asked("sinfo.nodes", ["state"])
        assert scraped("slots", "type", "state") == asked("slots.count", ["type", "state"])
        assert scraped('allocated_cores{scheduler="slurm"}', "cluster") == asked("queue.allocated_cpus", ["cluster"])
        claimed = asked("slots.cpus", ["cluster"], "state=Claimed")
        assert scraped('allocated_cores{scheduler="htcondor"}', "cluster") == claimed
        assert len(scraped('user_jobs{scheduler="slurm"}', "user")) == 2
        assert scraped("alert_service_up") == {(): 0}

        start, text = int(time.time()) - 86400, client.get("/prometheus").text
        [day] = client.get("/api/v1/usage", params={"by": "cluster", "start": start}).json()["rows"]
        wasted = scraped('last_day_core_seconds{part="wasted"}')[()]
        assert wasted == pytest.approx(day["wasted_core_hours"] * 3600, rel=0.01)
        checked = subprocess.run([server.promtool, "check", "metrics"], input=text, capture_output=True, text=True)
        assert (checked.returncode, checked.stderr) == (0, "")
        assert not re.search(r"[{,](job|instance)=", text)
