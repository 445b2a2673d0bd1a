import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import batchscope
from batchscope.producers.condor import files
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, topics
from batchscope.schemas.ads import PollEvent
from batchscope.schemas.dead_letters import DeadLetter
from tests.support.condor import ads_in, only

SAMPLES = Path(batchscope.__file__).parent / "samples/condor"


@pytest.fixture
def captures(shared_data):
    return shared_data / "condor"


def read(*paths, **settings):
    return list(files.read(paths, Settings(**settings)))


def queue_file(folder, *extras):
    path = folder / "queue.long"
    job = 'MyType = "Job"\nClusterId = 1\nProcId = {}\nServerTime = 1700000000\n{}\n\n'
    path.write_bytes("".join(job.format(*each) for each in enumerate(extras)).encode("latin-1"))
    return path


def comparable(value):
    """The two forms spell two operators differently, and print reals with different numbers of digits."""
    if isinstance(value, dict):
        return {name: comparable(item) for name, item in value.items()}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, str) and value.startswith("/Expr("):
        value = value.replace("=!=", "isnt").replace("=?=", "is")
        return re.sub(r"\d+\.\d+E[-+]\d+", lambda real: str(float(real[0])), value)
    return f"real {value:.12g}" if isinstance(value, float) else value


@pytest.mark.parametrize("name", ["queue", "startd"])
def test_long_form_gives_the_values_of_htcondors_own_json(captures, name):
    expected = json.loads((captures / f"{name}.json").read_text())
    found = [json.loads(ad.classad) for ad in ads_in(read(captures / f"{name}.long", secret_attributes=()))]
    assert comparable(found) == comparable(expected)


@pytest.mark.parametrize("name", ["queue.long", "queue.json"])
def test_requests_equal_fifemons_evaluation(captures, name):
    jobs = {ad.id: ad for ad in ads_in(read(captures / name))}
    records = [json.loads(line) for line in (captures / "fifemon-jobstate.jsonl").read_text().splitlines()]
    assert len(records) == 62
    for record in records:
        job = jobs[record["jobid"]]
        assert (job.user, job.status, job.request_cpus) == (record["Owner"], record["status"], record["RequestCpus"])
        assert job.request_memory_bytes == record["RequestMemory"] * 2**20
        assert job.request_disk_bytes == record["RequestDisk"] * 1024


def test_files_together_are_one_poll_and_an_ad_counts_once(captures):
    paths = [captures / name for name in ("queue.long", "queue.json", "startd.json", "startd.long")]
    events = read(*paths)
    assert len(ads_in(events)) == 63 + 22
    assert {(e.poll, e.polled_at) for e in events} == {
        (read(*paths)[0].poll, int((captures / "capture-epoch.txt").read_text()))
    }
    assert events[0].poll != read(paths[0])[0].poll
    assert [section.name for section in events[-1].manifest.sections] == ["jobs", "slots"]
    messages = [codec.encode(event) for event in events]
    assert [codec.decode(topics.ADS, message, "here") for message in messages] == events
    assert b"FAKE-SECRET" not in b"".join(messages)


@pytest.mark.parametrize("name", ["history.long", "history.json", "history.raw", "epochs.long", "schedd.json"])
def test_other_ads_are_refused_in_one_line_and_leave_the_queue_whole(captures, name):
    assert files.recognises((captures / name).read_bytes()[:4096])
    refused, *events = read(captures / name, captures / "queue.long")
    assert name in str(refused) and "only queued jobs and slots" in str(refused)
    assert events == read(captures / "queue.long")


@pytest.mark.parametrize("head", [b"", b"\x89HDF\r\n", b"a,b\n1,2\n", b'{"name": 1}', b'cluster = "x"\npool = "y"\n'])
def test_other_files_are_not_recognised(head):
    assert not files.recognises(head)


@pytest.mark.parametrize(
    ("name", "cut_after"),
    [("queue.long", b"ProcId = 2\n"), ("queue.long", b"ProcId = 2"), ("queue.json", b"}\n,"), ("queue.json", b'"QD')],
)
def test_a_file_cut_short_sends_nothing_and_marks_its_section(captures, tmp_path, name, cut_after):
    content = (captures / name).read_bytes()
    (cut := tmp_path / name).write_bytes(content[: content.index(cut_after, 20_000) + len(cut_after)])
    assert "cut short" in str(*read(cut))
    items = read(cut, captures / "queue.long", captures / "startd.long")
    assert len(only(DeadLetter, items)) == 1
    assert len(ads_in(items)) == 63 + 22
    assert [bool(section.failure) for section in items[-1].manifest.sections] == [True, False]


@pytest.mark.parametrize("name", ["queue.long", "queue.json"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_banner_crlf_and_byte_order_mark_change_nothing(captures, tmp_path, name, encoding):
    text = "\n\n-- Schedd: a.example.org : <[::1]:9618?... @ 12/25/26\n" + (captures / name).read_text()
    (path := tmp_path / name).write_text(text, encoding, newline="\r\n")
    assert files.recognises(path.read_bytes()[:4096])
    assert read(path) == read(captures / name)


@pytest.mark.parametrize(
    "line",
    [
        'TransferInput = "a.txt,https://me:hunter2@host/b,s3://c/d?X-Amz-Signature=hunter2&x=1"',
        'HoldReason = "fetching https://me:hun@ter2/hunter2@host/b failed"',
        'Inputs = { "ftp://me:hunter2@host/", [ url = "https://hunter2@host/"; password = "hunter2" ] }',
        'Url = strcat("https://me:hunter2@host/", ProcId)',
        'ENVIRONMENT = "hunter2"\nAccountingGroup = Environment',
    ],
)
def test_secrets_stay_behind(tmp_path, line):
    events = read(queue_file(tmp_path, line))
    assert len(ads_in(events)) == 1
    assert "hunter2" not in repr(events)


def test_urls_without_credentials_are_kept(tmp_path):
    urls = "https://host:8443/a@v1,osdf:///b/c"
    (job,) = ads_in(read(queue_file(tmp_path, f'TransferInput = "{urls}"')))
    assert json.loads(job.classad)["TransferInput"] == urls


@pytest.mark.parametrize(
    ("lines", "field", "expected"),
    [
        ('Owner = "caf\xe9"', "user", "caf\ufffd"),
        ('Owner = { "a" }', "user", None),
        ('Owner = "grace.h"\nAccountingGroup = "physics.grace.h"', "group", "physics"),
        ('Owner = "ivan"\nAccountingGroup = strcat("group_cms.prod.", owner)', "group", "cms.prod"),
        ("requestcpus = N * 2\nN = size(L)\nL = { 1,2 }", "request_cpus", 4),
        ("RequestCpus = time() - 1699999997", "request_cpus", 3),
        ("RequestCpus = { 1,2 }[1]", "request_cpus", 2),
        ("RequestCpus = RequestCpus + 1", "request_cpus", None),
        ("RequestCpus = ((", "request_cpus", None),
        ('RequestCpus = real("NaN")', "request_cpus", None),
        ("RequestCpus = " + "{" * 2000 + "}" * 2000, "request_cpus", None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_odd_attribute_costs_at_most_itself(tmp_path, lines, field, expected):
    (job,) = ads_in(read(queue_file(tmp_path, lines)))
    assert getattr(job, field) == expected


def test_every_event_fits_a_message(tmp_path):
    events = read(queue_file(tmp_path, f'Huge = "{"x" * 800_000}"', *[f'Note = "{"x" * 50_000}"'] * 30))
    assert max(len(codec.encode(event)) for event in only(PollEvent, events)) < 700_000
    huge, *others = ads_in(events)
    assert json.loads(huge.classad)["BatchscopeOmittedAttributes"] == 1
    assert len(others) == 30
    assert events[-1].manifest.sections[0].replies[0].chunks == len(events) - 1 > 1


def test_without_htcondor_files_are_read_with_one_notice():
    program = """
import sys, pathlib
sys.modules["classad2"] = sys.modules["htcondor2"] = None
from batchscope.producers.condor import files
from batchscope.runtime.settings import Settings
jobs = [job for e in files.read([pathlib.Path(sys.argv[1])], Settings()) if e.chunk for job in e.chunk.jobs]
print(len(jobs), sum(job.request_memory_bytes is None for job in jobs))
"""
    queue = SAMPLES / "queue.long"
    done = subprocess.run([sys.executable, "-c", program, queue], capture_output=True, text=True, check=True)
    text = queue.read_text()
    assert done.stdout == f"{text.count('ServerTime = ')} {text.count('RequestMemory = ifThenElse')}\n"
    assert len(done.stderr.splitlines()) == 1 and "unevaluated" in done.stderr
