import gzip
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
from batchscope.schemas.history import HistoryBatch
from batchscope.schemas.stream import Idle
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


def ended_in(items):
    return [ad for batch in only(HistoryBatch, items) for ad in batch.ads]


def by_job(ads):
    return {ad["GlobalJobId"]: ad for ad in ads}


@pytest.mark.parametrize("name", ["queue.long", "queue.new", "queue.xml", "startd.long"])
def test_every_form_gives_the_values_of_htcondors_own_json(captures, name):
    expected = json.loads((captures / name).with_suffix(".json").read_text())
    found = [json.loads(ad.classad) for ad in ads_in(read(captures / name, secret_attributes=()))]
    # Some forms were captured a second later.
    assert [ad | {"ServerTime": 0} for ad in found] == [ad | {"ServerTime": 0} for ad in expected]


def test_json_lines_are_read(captures):
    expected = [json.loads(line) for line in (captures / "queue.jsonl").read_text().splitlines()]
    assert [json.loads(ad.classad) for ad in ads_in(read(captures / "queue.jsonl", secret_attributes=()))] == expected


@pytest.mark.parametrize("name", ["history.long", "history.json", "history.jsonl", "history.raw"])
def test_history_is_final_records_and_no_poll(captures, name):
    items = read(captures / name, secret_attributes=())
    assert not only(PollEvent | DeadLetter, items)
    assert {ad.run for ad in ended_in(items)} == {None}
    expected = json.loads((captures / "history.json").read_text())
    assert by_job(json.loads(ad.classad) for ad in ended_in(items)) == by_job(expected)


@pytest.mark.parametrize("name", ["epochs.long", "epochs.json", "epoch_history.raw"])
def test_only_epoch_records_are_runs(captures, name):
    banner = r"\*\*\* EPOCH ClusterId=(\d+) ProcId=(\d+) RunInstanceId=(\d+)"
    expected = re.findall(banner, (captures / "epoch_history.raw").read_text())
    items = read(captures / name)
    assert not only(PollEvent | DeadLetter, items)
    assert sorted((*ad.id.split("@")[0].split("."), str(ad.run)) for ad in ended_in(items)) == sorted(expected)


@pytest.mark.parametrize(
    ("name", "ends_an_ad", "cut_after"),
    [
        ("history.raw", b"\n***", b"\nMyType"),
        ("history.raw", b"\n***", b'"\n'),
        ("history.long", b"\n\n", b"\nJobStatus = 4\n"),
        ("history.json", b"\n}", b'"JobStatus"'),
        ("history.jsonl", b"\n", b'"JobStatus"'),
    ],
)
@pytest.mark.parametrize("gzipped", [False, True])
def test_history_cut_short_keeps_its_whole_ads(captures, tmp_path, name, ends_an_ad, cut_after, gzipped):
    content = (captures / name).read_bytes()
    content = content[: content.index(cut_after, 30_000) + len(cut_after)]
    (cut := tmp_path / name).write_bytes(gzip.compress(content)[:-8] if gzipped else content)
    items = read(cut, captures / "queue.long")
    assert len(ended_in(items)) == content.count(ends_an_ad) > 5
    assert "cut short" in str(*only(DeadLetter, items))
    assert only(PollEvent, items) == read(captures / "queue.long")


def test_a_queued_job_cannot_pass_for_history(tmp_path):
    items = read(queue_file(tmp_path, 'EpochAdType = "SPAWN"', "EpochWriteDate = 1700000000", "JobStatus = 4"))
    assert (len(ads_in(items)), ended_in(items)) == (3, [])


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


def test_unused_ads_get_one_line_and_are_refused_only_when_alone(captures, caplog):
    unused = [captures / "master.json", captures / "master.long"]
    with caplog.at_level("INFO", "batchscope"):
        assert read(*unused, captures / "queue.long") == read(captures / "queue.long")
    assert "2 DaemonMaster ads" in str(*caplog.messages)
    assert "2 DaemonMaster ads" in str(*read(*unused))


@pytest.mark.parametrize("head", [b"", b"\x89HDF\r\n", b"a,b\n1,2\n", b'{"name": 1}', b'cluster = "x"\npool = "y"\n'])
def test_other_files_are_not_recognised(head):
    assert not files.recognises(head)


@pytest.mark.parametrize(
    ("name", "cut_after"),
    [
        *[("queue.long", cut) for cut in (b"ProcId = 2\n", b"ProcId = 2")],
        *[("queue.json", cut) for cut in (b"}\n,", b'"QD')],
        *[("queue.new", cut) for cut in (b"]\n,", b'Owner = "')],
        *[("queue.xml", cut) for cut in (b"\n</c>\n", b'<a n="QD')],
    ],
)
def test_a_file_cut_short_sends_nothing_and_marks_its_section(captures, tmp_path, name, cut_after):
    content = (captures / name).read_bytes()
    (cut := tmp_path / name).write_bytes(content[: content.index(cut_after, 20_000) + len(cut_after)])
    assert "cut short" in str(*read(cut))
    items = read(cut, captures / "queue.long", captures / "startd.long")
    assert len(only(DeadLetter, items)) == 1
    assert len(ads_in(items)) == 63 + 22
    assert [bool(section.failure) for section in items[-1].manifest.sections] == [True, False]


@pytest.mark.parametrize("name", ["queue.long", "queue.json", "queue.jsonl", "queue.new", "queue.xml"])
@pytest.mark.parametrize(("encoding", "pack"), [("utf-8-sig", gzip.compress), ("utf-16", bytes)])
def test_gzip_banner_crlf_and_byte_order_mark_change_nothing(captures, tmp_path, name, encoding, pack):
    text = "\n\n-- Schedd: a.example.org : <[::1]:9618?... @ 12/25/26\n" + (captures / name).read_text()
    (path := tmp_path / name).write_bytes(pack(text.replace("\n", "\r\n").encode(encoding)))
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


JOB_WITH = {
    "json": '{"MyType": "Job", "ClusterId": 1, "ProcId": 0, "ServerTime": 1700000000, "Odd": %s, "Owner": "al"}',
    "new": '[ ClusterId = 1; ProcId = 0; ServerTime = 1700000000; Odd = %s; Owner = "al" ]',
    "xml": '<classads><c><a n="ClusterId"><i>1</i></a><a n="ProcId"><i>0</i></a><a n="Odd">%s</a>'
    '<a n="ServerTime"><i>1700000000</i></a><a n="Owner"><s>al</s></a></c></classads>',
}
AS_DEEP_AS_IS_KEPT = json.loads("[" * 32 + "null" + "]" * 32)


@pytest.mark.parametrize(
    ("form", "written", "expected"),
    [
        ("json", '"caf\xe9"', "caf\ufffd"),
        ("json", r'"a\ud800"', "a?"),
        ("json", "[" * 5000 + "]" * 5000, AS_DEEP_AS_IS_KEPT),
        ("new", r'"caf\303\251 \351\t;]"', "caf\xe9 \ufffd\t;]"),
        ("new", "[ 'a b' = 1 ]", {"a b": 1}),
        ("new", "{" * 500 + "}" * 500, AS_DEEP_AS_IS_KEPT),
        ("xml", "<s>caf\xe9\x01</s>", "caf\ufffd\ufffd"),
        ("xml", "<r>much</r>", None),
        ("xml", "<l>" * 5000 + "</l>" * 5000, AS_DEEP_AS_IS_KEPT),
    ],
    ids=lambda value: str(value)[:12],
)
def test_odd_values_in_the_other_forms(tmp_path, form, written, expected):
    (path := tmp_path / "ads").write_bytes((JOB_WITH[form] % written).encode("latin-1"))
    (job,) = ads_in(read(path))
    assert (job.user, json.loads(job.classad)["Odd"]) == ("al", expected)


@pytest.mark.parametrize("entity", ['"expanded"', 'SYSTEM "beside.txt"'])
def test_xml_entities_are_refused(tmp_path, entity):
    (path := tmp_path / "ads").write_text(
        f"<!DOCTYPE classads [<!ENTITY e {entity}>]>" + JOB_WITH["xml"] % "<s>&e;</s>"
    )
    assert "entities are never expanded" in str(*read(path))


@pytest.mark.parametrize("name", ["queue.long", "queue.json", "queue.new", "queue.xml"])
def test_output_of_several_schedds_may_be_joined_and_blocks_may_end_anywhere(captures, tmp_path, name, monkeypatch):
    expected = ads_in(read(captures / name))
    for form in files.FORMATS:
        monkeypatch.setattr(form, "BLOCK_CHARACTERS", 997)
    text = (captures / name).read_text()
    (path := tmp_path / name).write_text(text + text.replace("condor@pool", "second@pool"))
    found = ads_in(read(path))
    assert len(found) == 2 * 63 and all(ad in found for ad in expected)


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


def test_a_queue_with_times_in_milliseconds_is_told_so(tmp_path):
    job = {"MyType": "Job", "ClusterId": 1, "ProcId": 0, "JobStatus": 2, "ServerTime": 1_700_000_000_000}
    (tmp_path / "queue.json").write_text(json.dumps([job]))
    [letter] = read(tmp_path / "queue.json")
    assert "1 queued jobs without a ServerTime in Unix seconds" in letter.reason


def test_a_long_queue_gives_the_process_turns_in_which_to_stop(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "ADS_PER_TURN", 2)
    items = read(queue_file(tmp_path, *["JobStatus = 1"] * 5))
    assert items[:2] == only(Idle, items) == [Idle(0), Idle(0)]
    assert [ad.id for ad in ads_in(items)] == [f"1.{number}@unknown" for number in range(5)]
