"""Input past the limits of docs/limits.md, given to a process whose memory and CPU time are capped."""

import gzip
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest

from tests.support.processes import COMMAND
from tests.support.rocm import write_workload

pytestmark = pytest.mark.slow

MEMORY_BYTES, CPU_SECONDS = 2**30, 60
AD = b'MyType = "Job"\nClusterId = 1\nProcId = 0\nServerTime = 1700000000\nGlobalJobId = "s#1.0#1"\nJobStatus = 1\n'
EXTRACT = (
    b"Step,Node,Series,ElapsedTime,EpochTime,CPUFrequency,CPUTime,CPUUtilization,RSS,VMSize,Pages,ReadMB,WriteMB\n"
)
DEEP = b"[" * 100_000 + b"]" * 100_000


def capped(*command, cwd=None):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    done = subprocess.run(command, preexec_fn=cap, cwd=cwd, capture_output=True, text=True, timeout=240)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def bomb(head, members=256):
    """4 MB of gzip members that unpack to one line of 4 GiB."""
    return gzip.compress(head) + gzip.compress(b"1" * 2**24) * members


def test_bombs_and_deep_nesting_are_refused_and_the_good_file_flows(tmp_path):
    files = {
        "ads.long.gz": (bomb(AD + b"Big = "), "over 16,000,000 characters"),
        "ads.json.gz": (bomb(b'[{"MyType": "Job", "Big": "'), "over 16,000,000 characters"),
        "ads.new.gz": (bomb(b'{[ MyType = "Job"; Big = "'), "over 16,000,000 characters"),
        "ads.xml.gz": (bomb(b'<?xml version="1.0"?><classads><c><a n="Big"><s>'), "16,000,000"),
        "extract_1.csv.gz": (bomb(EXTRACT), "a line has over 4,000,000 characters"),
        "sinfo.txt.gz": (bomb(b"NODELIST|STATE|CPUS\n"), "a line has over 4,000,000 characters"),
        "sacct.json.gz": (bomb(b'{"meta": {"Slurm": 1}, "jobs": [{"name": "'), "within 64,000,000 characters"),
        "header/pmc_perf.csv.gz": (bomb(b"Dispatch_ID,", 8), "a line has over 4,000,000 characters"),
        "huge/pmc_perf.csv.gz": (bomb(b"Dispatch_ID,"), "pass the limit of 1,024 MB"),
        "row/pmc_perf.csv.gz": (
            bomb(b"Dispatch_ID,Kernel_Name,GPU_ID,Start_Timestamp,End_Timestamp\n0,k,0,1,2\n1,", 8),
            "is not valid CSV",
        ),
        "squeue.json": (b'{"meta": {"Slurm": ' + DEEP + b"}}", "cut short or garbled"),
    }
    for name, (content, _) in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    (tmp_path / "in/deep.long").write_bytes(AD + b"Deep = " + DEEP.replace(b"[", b"{").replace(b"]", b"}") + b"\n\n")
    write_workload(tmp_path / "in/good", [("k", 0, 1, 2)])
    done = capped(*COMMAND, "run", "in", "--data", "data", cwd=tmp_path)
    assert done.returncode == 1
    for name, (_, cause) in files.items():
        assert [line for line in done.stderr.splitlines() if name in line and cause in line], (name, done.stderr)
    assert "deep.long" not in done.stderr
    assert "good" in capped(*COMMAND, "gpu", "list", "--data", "data", cwd=tmp_path).stdout


def test_a_message_that_claims_a_huge_array_map_or_text_is_refused():
    """Each place of a message of each topic in turn claims 2^40 of whatever comes there."""
    script = """
import msgspec
from batchscope.schemas import codec, topics
from batchscope.schemas.errors import BadInput
from tests.test_any_text import filled

for topic in topics.PUBLIC:
    message = codec.encode(filled(msgspec.inspect.type_info(topic.record), "x"))
    for at in range(codec.HEADER_BYTES, len(message)):
        try:
            codec.decode(topic, message[:at] + b"\\x80" * 5 + b"\\x40" + message[at + 1 :] + bytes(1000), "here")
        except BadInput as error:
            assert "MemoryError" not in error.cause
        else:
            raise AssertionError(at)
"""
    assert capped(sys.executable, "-c", script).returncode == 0


def test_a_listing_takes_no_more_memory_for_ten_times_the_jobs(tmp_path):
    script = """
import sys
from pathlib import Path
from pathlib import Path
from batchscope.producers.slurm.jobs import files
from batchscope.runtime.settings import Settings

jobs = sum(len(getattr(item, "jobs", ())) for item in files.read(Path(sys.argv[1]), Settings()))
print(jobs, Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""
    peaks_kib = []
    for count in (10_000, 100_000):
        rows = (f"{n}|name{n}|COMPLETED|1700000000\n" for n in range(1, count + 1))
        (tmp_path / "sacct").write_text("JobIDRaw|JobName|State|Submit\n" + "".join(rows))
        jobs, peak_kib = map(int, capped(sys.executable, "-c", script, tmp_path / "sacct").stdout.split())
        assert jobs == count
        peaks_kib.append(peak_kib)
    assert peaks_kib[1] - peaks_kib[0] < 8 * 1024


def test_many_series_fit(tmp_path):
    count = 20_000
    rows = (f"{n}|u{n}|PENDING|1700000000\n" for n in range(1, count + 1))
    (tmp_path / "squeue.txt").write_text("JOBID|USER|STATE|SUBMIT_TIME\n" + "".join(rows))
    assert capped(*COMMAND, "run", "squeue.txt", "--data", "data", cwd=tmp_path).returncode == 0
    query = ("query", "queue.jobs", "--by", "user", "--start", "0", "--format", "csv", "--data", "data")
    assert len(capped(*COMMAND, *query, cwd=tmp_path).stdout.splitlines()) == count + 1


def test_too_many_series_are_refused_and_the_other_schedd_flows(tmp_path):
    """3,000 jobs that each wish for 200 sites of their own would make some ten million series."""

    def job(schedd, number, user, sites):
        return (
            f'MyType = "Job"\nClusterId = {number}\nProcId = 0\nServerTime = 1700000000\nJobStatus = 1\n'
            f'GlobalJobId = "{schedd}#{number}.0#1"\nOwner = "{user}"\nDESIRED_usage_model = "OFFSITE"\n'
            f'DESIRED_Sites = "{",".join(sites)}"\n\n'
        )

    crowd = (job("a", number, "eve", (f"s{number}_{n}" for n in range(200))) for number in range(3000))
    (tmp_path / "queue.long").write_text("".join(crowd) + job("b", 1, "ann", ["home"]))
    done = capped(*COMMAND, "run", "queue.long", "--data", "data", cwd=tmp_path)
    assert done.returncode == 1
    assert "jobs of a pass the limit of 500,000 kinds of series, mostly through the jobs of eve" in done.stderr
    query = ("query", "jobs.count", "--by", "user", "--start", "0", "--format", "csv", "--data", "data")
    rows = capped(*COMMAND, *query, cwd=tmp_path).stdout.splitlines()[1:]
    assert len(rows) == 1 and "ann" in rows[0]


def test_a_profile_that_declares_200_million_rows_is_refused_unread(tmp_path):
    good = next(Path(__file__).parents[1].glob("batchscope/samples/slurm/**/*_0_*.h5"))
    with h5py.File(shutil.copy(good, tmp_path / good.name), "r+") as file:
        [node] = file.values()
        node["Tasks"].create_dataset("99", (200_000_000,), node["Tasks/0"].dtype, chunks=(1000,))
    done = capped(*COMMAND, "run", good.name, "--data", "data", cwd=tmp_path)
    assert done.returncode == 1
    assert "the limit is 1,024" in done.stderr and "slurm_profile_megabytes" in done.stderr
