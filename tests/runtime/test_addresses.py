import pytest

from batchscope.runtime.addresses import parse_http
from batchscope.schemas.errors import WrongUsage


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" a.invalid ", "http://a.invalid:9200"),
        ("a.invalid:1/", "http://a.invalid:1"),
        ("http://a.invalid", "http://a.invalid:80"),
        ("HTTPS://ann:a/b#c@d@[::1]/search/", "https://[::1]:443/search"),
    ],
)
def test_an_address_is_completed_and_loses_its_password(typed, url):
    assert parse_http(typed, "--flag", 9200).url == url


def test_credentials_are_sent_as_in_rfc_7617():
    assert parse_http("Aladdin:open%20sesame@a.invalid", "", 1).authorization == "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="
    assert parse_http("a.invalid", "", 1).authorization is None


@pytest.mark.parametrize("typed", ["udp://a", "http://", "a:x", "a:0", "a..b", "http://a b", "a/?db=x", "u:hunter2@"])
def test_a_malformed_address_is_wrong_usage(typed):
    with pytest.raises(WrongUsage, match="--flag: it is not an HTTP address") as raised:
        parse_http(typed, "--flag", 9200)
    assert "hunter2" not in str(raised.value)
