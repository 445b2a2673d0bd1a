"""Headers that are made from the one before, against those that are evaluated whole."""

import random

import pytest

from batchscope.producers.condor import headers
from batchscope.producers.condor.classads import ClassAd, expression
from batchscope.producers.condor.job_sets import Headers

TIMES = [1_700_000_000, 1_700_000_060, 0, 1.7e9, "soon"]
AMOUNTS = [1, 2048, 0.5, 0, -1, True, expression("DiskUsage_RAW * 2"), expression("time() - QDate")]
CHOICES = {
    **dict.fromkeys(("ServerTime", "QDate", "EnteredCurrentStatus", "JobCurrentStartDate"), TIMES),
    **dict.fromkeys(("RequestMemory", "RequestDisk", "RemoteUserCpu", "RemoteSysCpu", "RequestCpus"), AMOUNTS),
    **dict.fromkeys(("ResidentSetSize_RAW", "DiskUsage_RAW", "ResidentSetSize"), AMOUNTS[:6]),
    "JobStatus": [1, 2],
    "CpusProvisioned": [4, 8],
    "Owner": ["ann", "bob"],
}


@pytest.mark.parametrize("secrets", [(), ("RemoteSysCpu",)])
def test_a_header_is_the_same_whatever_came_before(secrets):
    chance, made = random.Random(1), Headers("s", headers.NO_RULES, secrets)
    ad = {name: values[0] for name, values in CHOICES.items()}
    for name in chance.choices(list(CHOICES), k=3000):
        ad = ad | {name: chance.choice(CHOICES[name])}
        whole = ClassAd({name: value for name, value in ad.items() if name not in secrets})
        expected = headers.job(whole, "s", whole.time("servertime") or 0)
        expected.id, expected.classad = "", "{}"
        assert made.of(ad) == expected
