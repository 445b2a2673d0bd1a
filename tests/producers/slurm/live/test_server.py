import base64
import socket
from contextlib import ExitStack, suppress

import pytest

from batchscope.producers.slurm.live import server
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BatchscopeError, WrongUsage
from deploy.local.network import free_port
from tests.support.slurm_live import post

START = b"POST /write HTTP/1.1\r\nContent-Length: 1000\r\n\r\n"


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(**settings):
            port, stored = free_port(), []
            listening = Settings(**{"slurm_listen": str(port), **settings})
            stack.enter_context(server.serving(listening, lambda _, body: stored.append(body)))
            return port, stored

        yield start


def basic(credentials):
    return {"Authorization": "Basic " + base64.b64encode(credentials.encode()).decode()}


def test_a_bare_port_is_on_loopback_and_empty_bodies_are_acknowledged(serve, caplog):
    caplog.set_level("INFO")
    port, stored = serve()
    assert [post(port, body) for body in (b"", b"\n", b"a+b%20")] == [204] * 3
    assert stored == [b"a+b%20"]
    assert f"127.0.0.1:{port}" in caplog.text


def test_only_the_right_credentials_are_let_in_and_the_fault_is_said_once(serve, caplog):
    port, stored = serve(slurm_listen_user="slurm", slurm_listen_password="sé:same")
    for headers in ({}, basic("slurm:guess"), basic("other:sé:same"), {"Authorization": "Basic é"}):
        assert post(port, b"refused", headers=headers) == 401
    assert post(port, b"taken", headers=basic("slurm:sé:same")) == 204
    assert stored == [b"taken"]
    assert len(caplog.records) == 1
    assert "ProfileInfluxDBPass" in caplog.text


def test_a_password_in_the_query_is_not_logged(serve, caplog):
    caplog.set_level("DEBUG", "batchscope")
    post(serve()[0], b"x", "/write?u=slurm&p=hunter2")
    assert "POST /write" in caplog.text
    assert "hunter2" not in caplog.text


def test_what_slurm_would_not_send_is_refused(serve):
    port, stored = serve()
    assert post(port, b"x", "/query") == 404
    assert post(port, b"x", "/write?precision=ns") == 400
    assert post(port, iter([b"x"])) == 411
    assert post(port, b"x", headers={"Content-Length": "-1"}) == 411
    assert post(port, b"x", headers={"Content-Encoding": "gzip"}) == 415
    assert post(port, b"x" * (2**20 + 1)) == 413
    with socket.create_connection(("127.0.0.1", port), 30) as client:
        client.sendall(START + b"cut short")
        client.shutdown(socket.SHUT_WR)
        assert client.recv(100).startswith(b"HTTP/1.1 400")
    assert stored == []


def test_a_stalled_client_holds_up_no_other(serve):
    port, stored = serve()
    with socket.create_connection(("127.0.0.1", port), 30) as stalled:
        stalled.sendall(START)
        assert post(port, b"first") == 204
        stalled.sendall(b"x" * 1000)
        assert stalled.recv(100).startswith(b"HTTP/1.1 204")
    assert stored == [b"first", b"x" * 1000]


def test_a_trickling_client_is_dropped_and_frees_its_place(serve, monkeypatch):
    monkeypatch.setattr(server, "REQUEST_SECONDS", 0.5)
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 1)
    port, stored = serve()
    with socket.create_connection(("127.0.0.1", port), 0.02) as client, suppress(ConnectionError):
        client.sendall(START)
        for _ in range(1000):
            client.sendall(b"x")
            with suppress(TimeoutError):
                client.recv(100)
    assert post(port, b"next") == 204
    assert stored == [b"next"]


@pytest.mark.parametrize("address", ["localhost", "http://localhost:8086", "70000", ":8086"])
def test_a_malformed_address_is_wrong_usage(serve, address):
    with pytest.raises(WrongUsage, match="HOST:PORT"):
        serve(slurm_listen=address)


def test_half_the_credentials_or_a_taken_port_stop_the_start(serve):
    with pytest.raises(WrongUsage, match="only one is set"):
        serve(slurm_listen_password="secret")
    port, _ = serve()
    with pytest.raises(BatchscopeError, match="already in use"):
        serve(slurm_listen=f"127.0.0.1:{port}")
