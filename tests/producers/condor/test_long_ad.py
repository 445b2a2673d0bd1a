import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchscope.producers.condor import long_ad

SECRETS = ("*Token*",)
PUNCTUATION = ['"', "\\", " = ", "=", ".", "-", "[ ", " ]", "; ", "{", "}", ",", ":", "/", "\t"]
WORDS = ["1", "0", "e", "a", "true", "null", "é", "Token", "Token = 1", "://", "u:p@", "?sig"]


@settings(max_examples=1000, deadline=None, derandomize=True)
@given(
    st.sampled_from(["A", "MyToken"]),
    st.lists(st.sampled_from(PUNCTUATION + WORDS), min_size=1, max_size=8).map("".join),
    st.sampled_from(["%s", '"%s"', '"a:b://%s"', "[ a = %s ]", "[ a = 1; %s ]"]),
)
def test_spacing_changes_no_value_and_hides_no_secret(name, source, around):
    """HTCondor's own spacing takes the fast path, and any other the plain one, through `without_secrets`."""
    fast, plain = (
        long_ad.parse(f"\n{name}{equals}{around % source}\nB = 1".encode(), SECRETS) for equals in (" = ", "=")
    )
    assert repr(fast) == repr(plain)


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ('"https://ann:pw@host/x"', "https://REDACTED@host/x"),
        ('"in: a:1,osdf://host/x?sig"', "in: a:1,osdf://host/x?REDACTED"),
        ('"<host:9618>#1"', "<host:9618>#1"),
        ("[ Files = 2; PinToken = 1234; Bytes = 5 ]", {"Files": 2, "Bytes": 5}),
        ("[ Token = 1234 ]", {}),
        ('{ [ token = "t"; Url = "s3://key@bucket" ] }', [{"Url": "s3://REDACTED@bucket"}]),
        (f'"{"x" * 3000} ftp://u:p@h"', f"{'x' * 3000} ftp://REDACTED@h"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_secrets_inside_a_value_are_left_out(source, value):
    assert long_ad.parse(f"\nA = {source}\nToken = 1".encode(), SECRETS).attributes == {"A": value}


@pytest.mark.parametrize(
    "lines",
    [
        'Url": "https://u:hunter2@h/"',
        'Url" \t:"https://u:hunter2@h/","Y = 1',
        'X":{"MyToken":"hunter2"},"Y = 1',
        'X":{"MyToken = "hunter2"\nY":1},"Z = 2',
    ],
)
def test_a_garbled_line_that_happens_to_be_json_is_a_bad_line(lines):
    ad = long_ad.parse(f"\nA = 1\n{lines}\nB = 2".encode(), SECRETS)
    assert (ad.attributes, ad.bad_line) == ({"A": 1, "B": 2}, 1)


def test_real_records_take_the_fast_path(shared_data, monkeypatch):
    monkeypatch.delattr(long_ad, "_by_lines")
    *bodies, _ = re.split(rb"\n\*\*\*.*", b"\n" + (shared_data / "condor/history.raw").read_bytes())
    assert [len(long_ad.parse(body, SECRETS).names) for body in bodies] == [body.count(b"\n") for body in bodies] != []


def test_what_is_remembered_under_one_setting_is_not_used_under_another():
    body = b'\nA = [ Token = "t" ]\nToken = 1'
    assert long_ad.parse(body, ()).attributes == {"A": {"Token": "t"}, "Token": 1}
    assert long_ad.parse(body, SECRETS).attributes == {"A": {}}
