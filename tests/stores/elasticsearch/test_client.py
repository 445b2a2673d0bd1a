"""TLS and credentials, through a proxy in front of the real server, which has no security plugin."""

import base64
from contextlib import closing

import pytest

from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BatchscopeError, Unavailable
from batchscope.stores.elasticsearch.client import Client
from tests.support.certificates import Authority
from tests.support.secured import MARK, PASSWORD, tls_proxy

ACCEPTED = [f"ApiKey {MARK}==", "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()]


def ask(url, **given):
    settings = Settings(elasticsearch=url, **{f"elasticsearch_{name}": value for name, value in given.items()})
    with closing(Client(settings)) as client:
        return client.request("GET", "/").body


def test_right_credentials_get_in_and_wrong_ones_are_named(opensearch, tmp_path):
    site = Authority(tmp_path)
    with (
        tls_proxy(opensearch.url, site.issue("search"), ACCEPTED) as url,
        tls_proxy(opensearch.url, site.issue("other", address="127.0.0.2"), ACCEPTED) as misnamed,
    ):
        assert ask(url, ca=site.ca, api_key=f"{MARK}==") == ask(opensearch.url)
        assert ask(url, ca=site.ca, user="me", password=PASSWORD) == ask(opensearch.url)
        for address, given, expected in [
            (url, {"ca": site.ca, "user": "me", "password": MARK}, "401.*elasticsearch_password"),
            (url, {"ca": site.ca, "api_key": MARK}, "401.*elasticsearch_api_key"),
            (url, {"api_key": f"{MARK}\nx"}, "not base64"),
            (url, {"password": MARK}, "Set both"),
            (url, {}, "not trusted.*elasticsearch_ca"),
            (misnamed, {"ca": site.ca}, "not trusted.*127.0.0.1"),
            (opensearch.url, {"ca": site.ca}, "would be encrypted"),
            (opensearch.url.replace("http:", "https:"), {}, "does not use TLS"),
        ]:
            with pytest.raises(BatchscopeError, match=expected) as raised:
                ask(address, **given)
            assert not isinstance(raised.value, Unavailable)
            assert MARK not in str(raised.value)
