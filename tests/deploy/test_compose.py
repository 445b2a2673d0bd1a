"""The Compose file as docker-compose reads it. No container is run: batchscope's services run as processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import partial

import httpx
import pytest

from deploy.local.network import free_port
from tests.support.packaging import ROOT, docker_compose, parse, promtool, succeed
from tests.support.processes import batchscope, eventually

pytestmark = pytest.mark.slow
BARE = {"PATH": os.environ["PATH"]}


def copy_files(folder):
    shutil.copytree(ROOT / "deploy/carbon", folder / "deploy/carbon")
    return shutil.copytree(ROOT / "deploy/compose", folder / "deploy/compose", ignore=shutil.ignore_patterns(".env"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    copied = copy_files(tmp_path_factory.mktemp("compose"))
    (copied / "tokens").mkdir(exist_ok=True)
    succeed(copied / "make-env")
    return copied


@pytest.fixture(scope="module")
def services(folder):
    done = succeed(docker_compose(), "--profile", "*", "config", "--format", "json", cwd=folder, env=BARE)
    assert done.stderr == ""
    return json.loads(done.stdout)["services"]


def test_no_password_has_a_default(folder, tmp_path):
    lines = (folder / ".env").read_text().splitlines()
    assert len({line.split("=")[1] for line in lines}) == len(lines) == 6
    assert (folder / ".env").stat().st_mode & 0o077 == 0
    other = copy_files(tmp_path)
    for missing in lines:
        (other / ".env").write_text("\n".join(line for line in lines if line != missing))
        done = subprocess.run([docker_compose(), "config", "-q"], cwd=other, env=BARE, capture_output=True, text=True)
        assert done.returncode and missing.split("=")[0] in done.stderr and "make-env" in done.stderr


def test_passwords_are_not_replaced(folder):
    before = (folder / ".env").read_text()
    assert subprocess.run([folder / "make-env"], capture_output=True).returncode == 1
    assert (folder / ".env").read_text() == before


def test_ports_are_on_loopback_and_mounted_files_exist(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    assert all(os.access(mount["source"], os.F_OK) for mount in mounts if mount["type"] == "bind")


def test_the_command_line_accepts_each_service(services):
    ours = [service for service in services.values() if "build" in service]
    assert len(ours) == 8
    for service in ours:
        parse(service["command"], service["environment"])


def test_grafana_finds_its_dashboards_where_it_mounts_them(services, tmp_path):
    writer = services["grafana-dashboards"]
    batchscope(*[tmp_path if word == "/data" else word for word in writer["command"]], env=writer["environment"])

    [volume] = writer["volumes"]
    [target] = [mount["target"] for mount in services["grafana"]["volumes"] if mount["source"] == volume["source"]]
    assert f"{target}/dashboards/batchscope" in (tmp_path / "dashboards/batchscope.yaml").read_text()
    assert (tmp_path / "datasources/batchscope.yaml").stat().st_mode & 0o040


def test_the_services_carry_data_and_expose_what_the_alerts_read(services, deploy, kafka, opensearch, graphite):
    deployment = deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url)
    ports = {name: free_port() for name in ("setup", "processor", "to-elasticsearch", "to-graphite", "api")}
    api_port = free_port()

    def here(name):
        """A service's variables, with this machine's addresses in place of the containers'."""
        given = services[name]["environment"]
        local = {
            "BATCHSCOPE_KAFKA": kafka.bootstrap,
            "BATCHSCOPE_ELASTICSEARCH": opensearch.url,
            "BATCHSCOPE_GRAPHITE": f"{graphite.host}:{graphite.pickle_port}",
            "BATCHSCOPE_HEALTH_BIND": "127.0.0.1",
            "BATCHSCOPE_HEALTH_PORT": str(ports[name]),
        }
        own = {key: local.get(key, value) for key, value in given.items()}
        return {"BATCHSCOPE_ELASTICSEARCH": "", "BATCHSCOPE_SERVE_PORT": str(api_port), **own}

    deployment.run(*services["setup"]["command"], env=here("setup"))
    running = [name for name in ports if name != "setup"]
    for name in running:
        deployment.start(*[word.replace("0.0.0.0", "127.0.0.1") for word in services[name]["command"]], env=here(name))
    deployment.run("produce", "slurm", ROOT / "batchscope/samples/slurm")
    deployment.run("produce", "host", "--once")

    for name in running:
        check = services[name]["healthcheck"]["test"][-1]
        port = services[name]["environment"]["BATCHSCOPE_HEALTH_PORT"]
        eventually(partial(succeed, sys.executable, "-c", check.replace(port, str(ports[name]))))

    key = json.loads(services["api"]["environment"]["BATCHSCOPE_SERVE_KEYS"])["admin"]
    url = f"http://127.0.0.1:{api_port}/api/v1/statistics?metric=host.cpu_used_percent"
    rules = (ROOT / "deploy/prometheus/alerts.yaml").read_text()
    wanted = set(re.findall(r"\b(?:batchscope|process)_\w+", rules))

    def arrived():
        try:
            assert httpx.get(url, headers={"Authorization": f"Bearer {key}"}).json().get("rows")
        except httpx.ConnectError as error:
            raise AssertionError from error
        pages = [httpx.get(f"http://127.0.0.1:{ports[name]}/metrics").text for name in running]
        assert wanted <= set(re.findall(r"(?m)^\w+", "".join(pages)))
        assert 'batchscope_newest_data_age_seconds{source="host"}' in "".join(pages)
        assert "batchscope_lag_messages{topic=" in "".join(pages)
        return pages

    for page in eventually(arrived):
        succeed(promtool(), "check", "metrics", input=page)
    assert httpx.get(url).status_code == 401
