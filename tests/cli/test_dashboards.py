"""The files for Grafana, and the upload. No Kibana can be had, so a stub takes that."""

import base64
import email
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from batchscope.cli.main import application
from batchscope.schemas.errors import BatchscopeError, WrongUsage
from tests.support.reading import command

BOTH = ("--graphite-url", "http://127.0.0.1:8080", "--elasticsearch", "127.0.0.1")


def refusal(*arguments):
    error = CliRunner().invoke(application(), ["dashboards", *map(str, arguments)]).exception
    assert isinstance(error, BatchscopeError), error
    return error


@pytest.fixture
def stub():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            server.requests.append((self.path, self.headers, body))
            status, reply = server.reply
            self.send_response(status)
            self.send_header("location", "/login")
            self.end_headers()
            self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.reply = [], (200, {"success": True})
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_grafana_gets_what_the_named_servers_can_answer(tmp_path):
    def boards(*flags):
        command("dashboards", "grafana", tmp_path, *flags)
        return {path.stem for path in tmp_path.glob("dashboards/batchscope/*.json")}

    assert len(boards(*BOTH)) == 7
    assert boards(*BOTH[:2]) == {"pool", "users", "hosts"}
    assert boards(*BOTH[2:]) == {"efficiency", "slurm", "gpu", "usage"}


def test_provisioning_keeps_a_password_out_of_the_url_and_from_other_users(tmp_path):
    flags = ["--elasticsearch", "https://ann:pa$s@127.0.0.1:9200", "--mounted-at", "/etc/$grafana"]
    command("dashboards", "grafana", tmp_path, *flags)
    path = tmp_path / "datasources/batchscope.yaml"
    for source in yaml.safe_load(path.read_text())["datasources"]:
        assert (source["url"], source["jsonData"]["httpHeaderName1"]) == ("https://127.0.0.1:9200", "Authorization")
        assert source["secureJsonData"] == {"httpHeaderValue1": "Basic " + base64.b64encode(b"ann:pa$s").decode()}
    assert path.stat().st_mode & 0o007 == 0
    [provider] = yaml.safe_load((tmp_path / "dashboards/batchscope.yaml").read_text())["providers"]
    assert provider["options"]["path"] == "/etc/$$grafana/dashboards/batchscope"


@pytest.mark.parametrize("length", [24, 64])
def test_uids_fit_grafanas_limit(tmp_path, length):
    written = command("dashboards", "grafana", tmp_path, *BOTH, "--prefix", "p" * length).splitlines()
    sources, _provider, *boards = [Path(path).read_text() for path in written]
    uids = [part["uid"] for part in [*yaml.safe_load(sources)["datasources"], *map(json.loads, boards)]]
    assert len(set(uids)) == len(uids) and max(map(len, uids)) <= 40


def test_a_namespace_without_a_cluster_has_no_such_dropdown(tmp_path):
    command("dashboards", "grafana", tmp_path, *BOTH, "--graphite-namespace", "site.pool")
    text = (tmp_path / "dashboards/batchscope/pool.json").read_text()
    assert json.loads(text)["templating"]["list"] == []
    assert "site.pool.jobs" in text and "$" not in text


def test_wrong_usage_and_a_folder_that_cannot_be_written(tmp_path):
    for flags in ([], [*BOTH, "--graphite-namespace", "a..b"], [*BOTH, "--mounted-at", "here"]):
        assert isinstance(refusal("grafana", tmp_path, *flags), WrongUsage)
    assert isinstance(refusal("kibana"), WrongUsage)
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "file").touch()
    assert "cannot write it" in str(refusal("grafana", tmp_path / "file", *BOTH))


@pytest.mark.parametrize(
    ("flags", "header", "stamp"),
    [([], "kbn-xsrf", "typeMigrationVersion"), (["--opensearch"], "osd-xsrf", "migrationVersion")],
)
def test_upload_is_the_printed_file(stub, flags, header, stamp):
    said = command("dashboards", "kibana", f"http://ann:secret@{stub.address}/s/team/", *flags)
    [(path, headers, body)] = stub.requests
    assert path == "/s/team/api/saved_objects/_import?overwrite=true"
    assert headers[header] and headers["authorization"] == "Basic " + base64.b64encode(b"ann:secret").decode()
    [part] = email.message_from_bytes(f"content-type: {headers['content-type']}\r\n\r\n".encode() + body).get_payload()
    assert part.get_param("name", header="content-disposition") == "file" and part.get_filename().endswith(".ndjson")
    assert part.get_payload() == command("dashboards", "kibana", "--print", *flags)
    assert all(stamp in json.loads(line) for line in part.get_payload().splitlines())
    assert "secret" not in said


def test_api_key(stub, monkeypatch):
    monkeypatch.setenv("BATCHSCOPE_KIBANA", stub.address)
    monkeypatch.setenv("BATCHSCOPE_KIBANA_API_KEY", "a2V5==\n")
    command("dashboards", "kibana")
    assert isinstance(refusal("kibana", f"ann:secret@{stub.address}"), WrongUsage)
    assert [headers["authorization"] for _, headers, _ in stub.requests] == ["ApiKey a2V5=="]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((401, {"message": "Unauthorized"}), "kibana_api_key"),
        ((400, {"message": "Request must contain the osd-xsrf header."}), "--opensearch"),
        ((503, "Kibana server is not ready yet"), "try again"),
        ((302, ""), "answered 302"),
        ((200, "<html>Sign in</html>"), "no result of an import"),
        ((200, {"success": False, "errors": [{"id": "a", "error": {"type": "conflict"}}]}), "a: conflict"),
    ],
)
def test_a_failed_upload_is_one_line(stub, reply, words):
    stub.reply = reply
    message = str(refusal("kibana", f"ann:secret@{stub.address}"))
    assert words in message and "secret" not in message and "\n" not in message
    assert len(stub.requests) == 1
