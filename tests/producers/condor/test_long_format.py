import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchscope.producers.condor import long_format


def ads(text, secrets=()):
    return list(long_format.ads(io.StringIO(text), secrets))


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_growing_file_is_followed_from_each_offset(shared_data, monkeypatch, newline):
    monkeypatch.setattr(long_format, "BLOCK_CHARACTERS", 997)
    content = (shared_data / "condor/history.raw").read_bytes().replace(b"\n", newline)
    found, offset = [], 0
    for size in [*range(0, len(content), 5003), len(content) - 1, len(content)]:
        (file := io.BytesIO(content[:size])).seek(offset)
        for ad, banner, offset in long_format.banner_ads(file, ()):
            assert f" ClusterId = {ad['ClusterId']} ProcId = {ad['ProcId']} " in banner
            found.append((ad, offset))
    assert [offset for _, offset in found] == [banner.end() for banner in re.finditer(rb"\n\*\*\*.*\n", content)]
    assert [ad for ad, _ in found] == list(long_format.ads(io.TextIOWrapper(io.BytesIO(content)), ()))


def test_a_garbled_line_or_an_oversized_ad_does_not_stop_a_follower(monkeypatch):
    monkeypatch.setattr(long_format, "BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(long_format, "MAX_AD_CHARACTERS", 500)
    content = b'A = 1\nhalf a li\n***\nB = "' + b"x" * 2000 + b'"\nB2 = 2\n***\nC = 3\n***\n'
    assert list(long_format.banner_ads(io.BytesIO(content), ())) == [
        ({"A": 1}, "***", 20),
        ({"C": 3}, "***", len(content)),
    ]


@pytest.mark.parametrize(("banner", "kind"), [("SPAWN ClusterId=1", "SPAWN"), ("ClusterId=1 RunInstanceId=0", "EPOCH")])
def test_the_banner_gives_the_type_of_an_epoch_record_that_has_none(banner, kind):
    assert ads(f"A = 1\n*** {banner}\n") == [{"A": 1, "EpochAdType": kind}]


VALUES = st.sampled_from(["1", "1.0", '"x"', "A + 1", '"a://u:p@h"', "[ B = 1 ]"])
LINES = st.tuples(st.sampled_from("ABC"), st.sampled_from([" = ", "="]), VALUES)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(LINES.map("".join), min_size=2, max_size=3), min_size=2, max_size=8))
def test_an_ad_reads_the_same_whatever_came_before_it(all_lines):
    texts = ["\n".join(lines) + "\n\n" for lines in all_lines]
    alone = [ad for text in texts for ad in ads(text, ("B",))]
    assert repr(ads("".join(texts), ("B",))) == repr(alone)


def test_a_job_keeps_nothing_that_only_the_one_before_it_had():
    text = 'Id = 0\nHost = "a"\nCpus = 2\n\nId = 1\nHost = "a"\nCpus = 2\n\nId = 2\nHeld = true\nCpus = 2\n\n'
    assert ads(text) == [
        {"Id": 0, "Host": "a", "Cpus": 2},
        {"Id": 1, "Host": "a", "Cpus": 2},
        {"Id": 2, "Held": True, "Cpus": 2},
    ]


@pytest.mark.parametrize("ending", ["\n", "\n\n", "\n*** ClusterId = 1\n"])
def test_no_way_of_ending_an_ad_lets_a_secret_through(ending):
    text = 'Id = 1\nEnv = "x"\nUrl = "a://u:p@h"\nIn = [ Env = 1 ]' + ending
    assert ads(text, ("Env",)) == [{"Id": 1, "Url": "a://REDACTED@h", "In": {}}]
