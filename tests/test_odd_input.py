"""Input that fuzzing, or saving a file in other ways, has shown to be misread or to crash."""

import gzip
import os
from pathlib import Path

import pytest

from batchscope.processors.gpu.analysis import expressions
from batchscope.producers.files import paths
from batchscope.producers.rocm import workload
from batchscope.runtime import settings
from batchscope.schemas import codec, topics
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput, WrongUsage
from batchscope.schemas.samples import SampleBatch
from batchscope.schemas.slurm_jobs import SlurmJobBatch
from tests.support.condor import only
from tests.support.flow import flow
from tests.support.processes import batchscope
from tests.support.rocm import events_of, write_workload

SACCT = "JobIDRaw|JobID|User|State|Submit\n8|7_1|zoë|RUNNING|1700000000\n"
SQUEUE = "JOBID|ARRAY_TASK_ID|STATE|SUBMIT_TIME\n{}|{}|PENDING|1700000000\n"
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def read(path: Path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    records = list(paths.read([path], settings.Settings()))
    flow(records)
    return records


@pytest.mark.parametrize(
    "content",
    [
        SACCT.replace("\n", "\r"),
        SACCT.replace("|", " | "),
        SACCT.replace("JobID", "JOBID"),
        SACCT.encode("utf-16"),
        gzip.compress(SACCT.encode(), mtime=0),
        f"Our jobs\n\n{SACCT}",
    ],
    ids=["carriage returns", "spaces", "capitals", "utf-16", "gzip", "title"],
)
def test_a_listing_saved_another_way_gives_the_same_job(tmp_path, content):
    [batch] = read(tmp_path / "sacct", content)
    [job] = batch.jobs
    assert (job.id, job.array_job, job.user, job.accounted, batch.ends_queue) == ("8", "7", "zoë", True, False)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SACCT.replace("|", ";"), "semicolons, tabs or quotes between its columns"),
        (SACCT.replace("1700000000", "1.7E+09"), "'1.7E+09' is not a time"),
        (gzip.compress(SACCT.encode())[:-4], "gzip data is cut short"),
        (SQUEUE.format("7.0", "N/A"), "line 2: its id is that of a step"),
        ("NODELIST|STATE|CPUS\nn1|idle|4\nTotal||4\n", "line 3: a node lacks its state"),
        (f"NODELIST|STATE|CPUS\nn1|{'x' * 600}|4\n", "line 2: a node lacks its state"),
        (f"NODELIST|STATE|CPUS\nn1|idle|{'9' * 400}\n", "line 2: a node lacks its state or its number"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_listing_that_cannot_be_read_says_why(tmp_path, content, cause):
    records = read(tmp_path / "listing", content)
    [letter] = only(DeadLetter, records)
    assert cause in letter.reason
    assert not any(batch.ends_queue for batch in only(SlurmJobBatch, records))


def test_an_array_index_of_any_length_is_survived(tmp_path):
    assert only(SampleBatch, read(tmp_path / "squeue", SQUEUE.format(7, "9" * 5000)))


@pytest.mark.parametrize("case", [str.lower, str.upper, str.title])
def test_counters_are_found_in_any_letter_case(tmp_path, case):
    names = ["SQ_WAVES", "TCC_EA0_RDREQ_32B_sum", "TCC_HIT[3]"]
    folder = write_workload(tmp_path, [("k", 0, 1, 2, 3, 4, 5, 6)], [*map(case, names), "FetchSize"])
    counters = {name: values[0] for name, values in workload.load(folder).counters.items()}
    assert counters == {"SQ_WAVES": 3, "TCC_EA_RDREQ_32B_sum": 4, "TCC_HIT[3]": 5, "FetchSize": 6}


@pytest.mark.parametrize(
    "line", ["cluster = " + "[" * 3000, "horizon_days = " + "9" * 5000, 'data = "~no one/d"'], ids=len
)
def test_an_odd_setting_is_wrong_usage(tmp_path, line):
    (tmp_path / "settings.toml").write_text(line)
    with pytest.raises(WrongUsage, match=r"settings\.toml"):
        settings.load(tmp_path / "settings.toml")


def test_half_a_character_is_no_formula():
    with pytest.raises(expressions.BadFormula):
        expressions.parse("A\udc9f")


def test_a_cluster_name_that_would_overfill_the_results_is_refused(tmp_path):
    event, _ = events_of(write_workload(tmp_path, [("k", 0, 1, 2)]))
    event.cluster = "x" * 999_000
    with pytest.raises(BadInput, match="longer than 200 bytes"):
        codec.decode(topics.WORKLOADS, codec.encode(event), "here")


def test_any_refusal_can_be_sent():
    error = BadInput(os.fsdecode(b"caf\xe9"), "\x01" * 2_000_000 + " is no metric", "Correct it.")
    message = codec.encode(refusal(error))
    assert len(message) < 50_000
    assert codec.decode(topics.DEAD_LETTERS, message, "here").reason.endswith(" is no metric")


@pytest.mark.slow
def test_an_ascii_locale_gets_escapes_or_one_line(tmp_path):
    folder = write_workload(tmp_path / "w", [("größe", 0, 1, 2)])
    assert "gr\\xf6\\xdfe" in batchscope("gpu", "show", folder, env=ASCII_LOCALE).stdout
    done = batchscope("run", folder, "--cluster", "é", "--data", tmp_path / "data", env=ASCII_LOCALE, expect=1)
    assert "LC_ALL=C.UTF-8" in done.stderr
