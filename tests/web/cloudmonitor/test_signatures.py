"""Against requests that were captured from the two SDKs."""

import json
import re
from datetime import datetime
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from batchscope.schemas.errors import WrongUsage
from batchscope.web.cloudmonitor.errors import Refused
from batchscope.web.cloudmonitor.signatures import Nonces, Received, authenticate

FOLDER = Path(__file__).parents[2] / "data/cloudmonitor"
KEYS = {"test-id": "test-secret"}


def captured(name):
    for each in json.loads((FOLDER / name).read_text()):
        method, target, _ = each["request_line"].split()
        headers = {name.lower(): value for name, value in each["headers"]}
        yield Received(method, target.partition("?")[2], headers, each["body"].encode())


CLASSIC, [CURRENT] = list(captured("sdk-requests.json")), captured("sdk-v2-requests.json")
both_schemes = pytest.mark.parametrize("received", [CLASSIC[2], CURRENT], ids=["classic", "current"])


def signed_at(received):
    text = received.headers.get("x-acs-date") or parse_qs(received.query)["Timestamp"][0]
    return datetime.fromisoformat(text).timestamp()


def outcome(received, keys=KEYS, nonces=None, delay=0):
    try:
        return authenticate(received, keys, nonces or Nonces(), signed_at(received) + delay).action
    except Refused as refusal:
        return refusal.code


def with_headers(received, changes):
    return received._replace(headers={**received.headers, **changes})


@pytest.mark.parametrize("received", [*CLASSIC, CURRENT])
def test_a_captured_request_passes_with_its_own_key_only(received):
    assert outcome(received) == received.headers["x-acs-action"]
    assert outcome(received, {"test-id": "other"}) == "SignatureDoesNotMatch"
    assert outcome(received, {"other": "test-secret"}) == "InvalidAccessKeyId.NotFound"
    assert outcome(received, {}) == "AccessForbidden"


@both_schemes
def test_a_changed_request_is_refused_and_does_not_use_up_the_nonce(received):
    nonces = Nonces()
    form = with_headers(received, {"content-type": "application/x-www-form-urlencoded"})
    for changed in (
        received._replace(query=received.query.replace("job-0001", "job-0002")),
        received._replace(method="GET"),
        form._replace(body=b"Express=x"),
    ):
        assert outcome(changed, nonces=nonces) == "SignatureDoesNotMatch"
    assert outcome(received, nonces=nonces) == "DescribeMetricList"


def test_the_action_comes_only_from_what_is_signed():
    other = {"x-acs-action": "DescribeMetricLast"}
    assert outcome(with_headers(CLASSIC[2], other)) == "DescribeMetricList"
    assert outcome(with_headers(CURRENT, other)) == "SignatureDoesNotMatch"
    with pytest.raises(WrongUsage, match="given twice"):
        outcome(CLASSIC[2]._replace(query=f"{CLASSIC[2].query}&Action=DescribeMetricLast"))


def test_a_nonce_must_be_sent_and_signed():
    assert outcome(CLASSIC[0]._replace(query=re.sub(r"SignatureNonce=\w+", "", CLASSIC[0].query))) == (
        "IncompleteSignature"
    )
    unsigned = CURRENT.headers["authorization"].replace("x-acs-signature-nonce;", "")
    assert outcome(with_headers(CURRENT, {"authorization": unsigned})) == "IncompleteSignature"


@both_schemes
def test_a_request_passes_once_and_only_within_fifteen_minutes(received):
    nonces = Nonces()
    assert [outcome(received, nonces=nonces, delay=delay) for delay in (-901, -900, 0, 900, 901)] == [
        "InvalidTimeStamp.Expired",
        "DescribeMetricList",
        "SignatureNonceUsed",
        "SignatureNonceUsed",
        "InvalidTimeStamp.Expired",
    ]


def test_a_key_that_fills_its_room_waits_for_expiry_and_holds_up_no_other():
    nonces = Nonces(capacity=2)
    nonces.use("a", "1", expires=20, now=0)
    nonces.use("a", "2", expires=10, now=0)
    with pytest.raises(Refused, match="ask less often"):
        nonces.use("a", "3", expires=30, now=5)
    nonces.use("b", "3", expires=30, now=5)
    nonces.use("a", "3", expires=30, now=11)
    with pytest.raises(Refused, match="already made"):
        nonces.use("a", "1", expires=20, now=11)
