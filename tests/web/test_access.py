import base64
import socket

import pytest
from fastapi import Request

from batchscope.query.viewer import ADMIN, Viewer
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import Forbidden, WrongUsage
from batchscope.web.access import Unauthenticated, check_settings, viewer_of
from tests.support.processes import batchscope

KEYS = {"grafana": "sé:cret", "other": "second"}
PROXY = {"serve_proxies": ("10.0.0.0/24",)}


def viewer(*headers, peer="127.0.0.1", host="localhost:8470", **settings):
    raw = [(name.encode(), value.encode()) for name, value in (("host", host), *headers)]
    return viewer_of(Request({"type": "http", "headers": raw, "client": (peer, 1)}), Settings(**settings))


def basic(text):
    return f"Basic {base64.b64encode(text.encode()).decode()}"


@pytest.mark.parametrize("value", ["Bearer sé:cret", "bearer second", basic("grafana:sé:cret")])
def test_a_key_reads_everything(value):
    assert viewer(("authorization", value), serve_keys=KEYS) == ADMIN


@pytest.mark.parametrize("value", ["", "Bearer", "Bearer secon", "Bearer other", basic("grafana:second"), "Basic é"])
def test_anything_else_is_no_key(value):
    with pytest.raises(Unauthenticated):
        viewer(("authorization", value), serve_keys=KEYS)


def test_the_user_header_counts_only_from_the_proxy():
    zoe = ("x-forwarded-user", "zoë")
    assert viewer(zoe, peer="10.0.0.9", **PROXY) == viewer(zoe, peer="::ffff:10.0.0.9", **PROXY) == Viewer("zoë")
    assert viewer(zoe, peer="10.0.0.9", serve_admins=("zoë",), **PROXY).is_admin
    for headers, peer in (([zoe], "10.0.1.9"), ([], "10.0.0.9"), ([("x-forwarded-user", "")], "10.0.0.9")):
        with pytest.raises(Unauthenticated):
            viewer(*headers, peer=peer, **PROXY)
    with pytest.raises(Forbidden, match="twice"):
        viewer(zoe, ("x-forwarded-user", "root"), peer="10.0.0.9", **PROXY)


def test_teams_come_from_the_settings_and_from_a_header_only_if_it_is_named():
    headers = [("x-forwarded-user", "ann"), ("x-forwarded-groups", "a, b")]
    settings = {"peer": "10.0.0.9", "serve_teams": {"c": ("ann",), "d": ("bob",)}, **PROXY}
    assert viewer(*headers, **settings).teams == {"c"}
    assert viewer(*headers, serve_groups_header="X-Forwarded-Groups", **settings).teams == {"a", "b", "c"}


def test_a_loopback_server_answers_only_to_its_own_names():
    for host in ("localhost", "127.0.0.1:80", "[::1]:8470", "Stats.example:443"):
        assert viewer(host=host, serve_hosts=("stats.example",)) == ADMIN
    for host in ("other.example:8470", "localhost.other.example", "127.0.0.1.other.example", ""):
        with pytest.raises(Forbidden, match="serve_hosts"):
            viewer(host=host)


def test_any_address_but_loopback_needs_a_key_a_proxy_or_consent():
    for consent in ({"serve_keys": KEYS}, PROXY, {"serve_anonymous": True}):
        check_settings(Settings(serve_bind="0.0.0.0", **consent))
    for wrong in ({"serve_bind": "::"}, {"serve_proxies": ("proxy",)}, {"serve_anonymous": True, **PROXY}):
        with pytest.raises(WrongUsage):
            check_settings(Settings(**wrong))


@pytest.mark.slow
def test_a_port_in_use_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        [line] = batchscope("serve", "--port", taken.getsockname()[1], expect=1).stderr.splitlines()
    assert "in use" in line
