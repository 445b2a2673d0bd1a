import json
from random import Random

import pytest
from msgspec import structs

from batchscope.producers.slurm.jobs import listings, spool
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.errors import BadInput
from batchscope.schemas.slurm_jobs import SlurmJobBatch
from tests.support.condor import only
from tests.support.slurm_jobs import LISTINGS, counts_in, jobs_in, read, read_text

T0 = 1_700_000_000
SECRET = "|x5f0c9a17be42d863|"
SLUID = "s8ANMAP6RNFY00"
SACCT = [line.split("|") for line in (LISTINGS / "sacct.24.11.txt").read_text().splitlines()]
PIECES = (
    *("\n", "\r", "\r\n", "|", " ", "\t", '"', "\\", "{", "}", "é", "😀", "\u2028", "\x0c", "None", "(null)", "N/A"),
    *("x", "0", "+", "CLUSTER: x", "JobId=1 JobName=", '\n{"jobs": [], "slurm": 1}\n', "|JobID|State|Submit\n"),
    *(f"\n{'|'.join(row)}\n" for row in SACCT[:3]),
)


def delimited(rows):
    return "".join(SECRET.join([*row, "\n"]) for row in rows)


def names(seed):
    random = Random(seed)
    made = ("".join(random.choices(PIECES, k=random.choice((1, 2, 5, 40))))[:500] for _ in range(60))
    return [*PIECES, "n" * 500, *made]


def all_jobs(items):
    return [job for batch in only(SlurmJobBatch, items) for job in batch.jobs]


def renamed(jobs, name):
    return [structs.replace(job, name=name) for job in jobs]


@pytest.mark.parametrize("seed", range(2))
def test_any_name_in_polled_output_comes_back_whole_and_changes_nothing_else(seed):
    plain = listings.parse(delimited(SACCT[:9]), "sacct", SECRET).jobs
    assert [job.id for job in plain] == ["101", "103", "104"]
    for name in names(seed):
        output = delimited([SACCT[0], *([*row[:-1], name] for row in SACCT[1:9])]).encode()
        listing = listings.parse(output, "sacct", SECRET)
        assert (listing.jobs, listing.faults) == (renamed(plain, name), 0)


@pytest.mark.parametrize("first", ["JobIDRaw", "User", "JobName"])
def test_any_name_in_safely_saved_output_changes_nothing_else(first):
    order = sorted(range(len(SACCT[0])), key=lambda index: SACCT[0][index] != first)
    plain = listings.parse(delimited(SACCT[:5]), "saved").jobs
    for name in names(2):
        rows = [SACCT[0], *([*row[:-1], name] for row in SACCT[1:5])]
        listing = listings.parse(delimited([row[index] for index in order] for row in rows), "saved")
        assert (listing.jobs, listing.faults) == (renamed(plain, name), 0)


@pytest.mark.parametrize("file", ["squeue.running.json", "sacct.24.11-requeue.json"])
def test_any_name_in_json_comes_back_whole_and_changes_nothing_else(file):
    whole = json.loads((LISTINGS / file).read_text())
    del whole["jobs"][2:]
    plain = listings.parse(json.dumps(whole), file)
    for name in names(3):
        whole["jobs"] = [entry | {"name": name} for entry in whole["jobs"]]
        listing = listings.parse(json.dumps(whole, ensure_ascii=False).encode(), file)
        assert (listing.jobs, listing.kind, listing.time) == (renamed(plain.jobs, name), plain.kind, plain.time)


def test_polled_output_that_is_cut_short_is_refused():
    with pytest.raises(BadInput, match="line 3: it is cut short"):
        listings.parse(delimited(SACCT[:3])[:-30], "sacct", SECRET)


def test_the_queue_says_why_a_job_waits():
    header = (
        "JOBID STATE QOS REASON SUBMIT_TIME ELIGIBLE_TIME START_TIME TIME TIME_LIMIT NODES HET_JOB_ID HET_JOB_OFFSET"
    )
    rows = [
        f"{header} SLUID",
        f"1 PENDING high Priority {T0} {T0 + 5} N/A 0:00 1:00 2 N/A N/A s0000000000000",
        f"2 PENDING high BeginTime {T0} {T0 + 900} N/A 0:00 UNLIMITED 1 N/A N/A s0000000000000",
        f"4 SUSPENDED low None {T0} {T0} {T0} 5:00 1-00:00:00 2 3 1 {SLUID}",
    ]
    one, two, four = listings.parse(delimited(map(str.split, rows)), "squeue", SECRET).jobs
    assert (one.qos, one.pending_reason, one.eligible_at, one.time_limit_seconds) == ("high", "Priority", T0 + 5, 60)
    assert (one.node_count, one.sluid, two.eligible_at, two.time_limit_seconds) == (None, None, None, None)
    assert (four.het_job, four.het_offset, four.node_count, four.sluid, four.wall_seconds) == ("3", 1, 2, SLUID, 300)


def test_a_requeued_run_in_json_is_over_and_does_not_take_the_next_runs_number():
    first, second = all_jobs(read("sacct.24.11-requeue.json"))
    assert (first.state, first.run, first.wall_seconds, first.cpu_seconds) == ("requeued", None, 8, 0.99)
    assert (first.eligible_at, first.qos, first.node_count) == (None, "normal", 1)
    assert (second.state, second.run, second.pending_reason, second.time_limit_seconds) == ("completed", 1, None, None)


@pytest.mark.parametrize(("state", "seconds"), [("SUSPENDED", 100), ("RUNNING", 100 + 400), ("COMPLETED", 100 + 50)])
def test_json_does_not_count_a_suspension(state, seconds):
    times = {"start_time": T0, "suspend_time": T0 + 600, "pre_sus_time": 100, "end_time": T0 + 650}
    output = json.dumps({"jobs": [{"job_id": 1, "job_state": [state], **times}], "last_update": T0 + 1000})
    assert listings.parse(output, "squeue").jobs[0].wall_seconds == seconds


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("/usr/bin/squeue -a -t all --json", "queue"),
        ("squeue --states=all", "queue"),
        ("squeue -t PD", "some jobs"),
        ("squeue -n sacct", "some jobs"),
        ("squeue --me", "some jobs"),
    ],
)
def test_a_filtered_queue_is_not_the_whole(command, kind):
    assert listings.parse(json.dumps({"jobs": [], "meta": {"command": command.split()}}), "squeue").kind == kind


@pytest.mark.parametrize("name", ["scontrol-show-job.txt", "scontrol-show-job.json"])
def test_scontrol_gives_the_sluid(shared_data, name):
    job = jobs_in(read(shared_data / "slurm/slurm-26.05/cli" / name))["301"]
    assert (job.sluid, job.name, job.node_count) == (SLUID, "work.py", 2)


def test_a_sluid_stands_for_a_missing_id(tmp_path):
    rows = [f"{SLUID}|{name}|COMPLETED|{T0}|{usage}\n" for name, usage in (("work", ""), ("solver", "mem=7"))]
    [job] = all_jobs(read_text(tmp_path, "SLUID|JobName|State|Start|TRESUsageInTot\n" + "".join(rows)))
    assert (job.id, job.sluid, job.name, job.peak_memory_bytes) == (SLUID, SLUID, "work", 7)


def test_scontrols_free_text_gives_no_values_and_no_second_owner(tmp_path):
    record = f"JobId={{}} HetJobId=1 HetJobOffset=0 JobName={{}}\n   HetJobIdSet=1-2\n   UserId=bob(1) StartTime={T0}\n"
    record += "   JobState=RUNNING\n   Comment=x QOS=gold\n\n"
    items = read_text(tmp_path, record.format(1, "a\nb c=d") + record.format(2, "x UserId=root(0) y"))
    [job], [letter] = all_jobs(items), only(DeadLetter, items)
    assert (job.name, job.user, job.qos, job.het_offset) == ("a\nb c=d", "bob", None, 0)
    assert letter.reason.startswith("line 8: it has two readings")


def test_a_row_with_two_readings_is_refused_and_one_with_a_broken_line_is_joined(tmp_path):
    rows = f"1|a|alice|bob|c|FAILED|{T0}\n2|two\nlines|bob||FAILED|{T0}\n3|x y|z=|bob||FAILED|{T0}\n"
    items = read_text(tmp_path, "JobID|JobName|User|Comment|State|Submit\n" + rows)
    [letter] = only(DeadLetter, items)
    assert letter.reason.startswith("line 2: it has two readings")
    assert [(job.name, job.user) for job in all_jobs(items)] == [("two\nlines", "bob"), ("x y|z=", "bob")]


@pytest.mark.parametrize("ending", ["2|FAILED\n", "2", "sacct: error: Connection refused\n"])
def test_a_cut_row_is_not_taken_for_more_of_a_name(tmp_path, ending):
    items = read_text(tmp_path, f"JobID|State|Submit|JobName\n1|FAILED|{T0}|work\n{ending}")
    assert [job.name for job in all_jobs(items)] == ["work"]
    assert only(DeadLetter, items)[0].reason.startswith("line 3: ")


def test_fixed_widths_give_only_what_was_not_cut(tmp_path, caplog):
    items = read_text(
        tmp_path,
        f"""\
JobID           JobName      User    Elapsed      State      Start  AllocTRES     MaxRSS
------------ ---------- --------- ---------- ---------- ---------- ---------- ----------
12345678     two words+ alexandr+ 10-00:00:00 OUT_OF_ME+ {T0} cpu=4,mem+
12345678.ba+      batch           10-00:00:00 CANCELLED+ {T0} cpu=4,mem+      2048K
12345679           zoë       bob   00:00:10  COMPLETED {T0}      cpu=1
12345680_10+       work       bob   00:00:10  COMPLETED {T0}      cpu=1
""",
    )
    (long, short), [letter] = all_jobs(items), only(DeadLetter, items)
    assert (long.name, long.user, long.state, long.wall_seconds) == ("two words+", None, "out_of_memory", 864000)
    assert (long.cpus, long.memory_bytes, long.peak_memory_bytes) == (4, None, 2**21)
    assert (short.name, short.user, short.wall_seconds) == ("zoë", "bob", 10)
    assert letter.reason == "line 6: sacct cut its JobID short with a +: add -P to sacct"
    assert "sacct cut AllocTRES, User short" in caplog.text


@pytest.mark.parametrize(
    ("content", "fix"),
    [
        ("JobID  JobName  Partition  Account  AllocCPUS  State  ExitCode\n----- -------\n", "only spaces part"),
        ("JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)\n1 a b c R 0:01 1 n1\n", "squeue --json"),
        (f"JobID|User|Submit\n1|bob|{T0}\n", "add the column State"),
        (f"JOBID STATE SUBMIT_TIME\n1 PENDING {T0}\n", "put | between"),
        (f"JOBID|ST|SUBMIT_TIME\n1|PD|{T0}\n", "%T in place of %t"),
        ("JobID;State\n1;FAILED\n", "semicolons"),
        ("JobID\tState\n1\tFAILED\n", "give sacct -P and no --delimiter"),
        ("JobID|State\n1.0|FAILED\n", "ask sacct for whole jobs"),
        ("7|bob|FAILED|00:01:00\n" * 60, "--noheader"),
        ("bob§7_1§CANCELLED by 5§2026-01-05T10:00:00§\n", "--noheader"),
        (f"7|#PENDING|#{T0}\n", "--noheader"),
        ("7   work   4  COMPLETED   0:0\n", "--noheader"),
        ("   7 short work bob  R  1:05  1 n1\n", "--noheader"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_fix(tmp_path, content, fix):
    [letter] = read_text(tmp_path, content)
    assert fix in letter.reason


@pytest.mark.parametrize(
    "line",
    ["10:00:00 job 7 FAILED", "10:00:00 | 7 | FAILED", '{"id":"7","state":"FAILED","at":"1:00"}', "7|bob|1:00", ""],
)
def test_a_log_is_not_taken_for_a_table_without_a_header(line):
    assert not listings.recognises(line + "\n")


def test_jobs_before_the_header_are_not_passed_over_as_a_greeting(tmp_path):
    items = read_text(tmp_path, f"1|FAILED|{T0}\nJobID|State|Submit\n2|FAILED|{T0}\n")
    [letter] = only(DeadLetter, items)
    assert letter.reason.startswith("line 1 looks like a job")
    assert list(jobs_in(items)) == ["2"]


@pytest.mark.parametrize("mark", "§#~")
def test_a_delimiter_may_be_one_character(tmp_path, mark):
    [job] = all_jobs(read_text(tmp_path, "JobID|User|State|Elapsed|\n7|bob|FAILED|01:00:00|\n".replace("|", mark)))
    assert (job.id, job.user, job.wall_seconds) == ("7", "bob", 3600)


@pytest.mark.parametrize("key", ["errors", "warnings", "last_backfill", "last_update"])
def test_json_may_start_with_any_of_slurms_keys(tmp_path, key):
    output = json.dumps({key: None, "jobs": [{"accrue_time": T0, "job_id": 7, "job_state": ["PENDING"]}]})
    assert list(jobs_in(read_text(tmp_path, output))) == ["7"]


def test_a_step_whose_id_is_cut_at_the_dot_is_known_by_its_name(tmp_path):
    table = """\
JobID           JobName      State     MaxRSS
------------ ---------- ---------- ----------
12345678_1         work     FAILED
12345678_1.+      batch     FAILED      2048K
"""
    [job] = all_jobs(read_text(tmp_path, table))
    assert (job.failed_step, job.peak_memory_bytes) == ("batch", 2**21)


@pytest.mark.parametrize(
    ("rows", "has_run"), [("7|TIMEOUT\n", True), ("7|CANCELLED\n7.0|CANCELLED\n", True), ("7|CANCELLED\n", False)]
)
def test_a_job_that_ran_lacks_its_usage_also_without_times(tmp_path, rows, has_run):
    [job] = all_jobs(read_text(tmp_path, "JobID|State\n" + rows))
    assert ("TotalCPU" in job.missing_columns) == has_run


@pytest.mark.parametrize("seed", range(4))
def test_joined_listings_give_what_each_gives_alone(tmp_path, shared_data, seed):
    found = [*(shared_data / "job-faults").glob("slurm-*"), LISTINGS / "squeue.running.json"]
    texts = [path.read_text() for path in sorted(found) if "before-json" not in path.name] + [delimited(SACCT)]
    Random(seed).shuffle(texts)
    alone = [batch for text in texts for batch in only(SlurmJobBatch, read_text(tmp_path, text))]
    items = read_text(tmp_path, "".join(texts))
    assert (only(SlurmJobBatch, items), only(DeadLetter, items)) == (alone, [])


@pytest.mark.parametrize("bad", ["JobID|User\n2|bob\n", '{"jobs": [{"accrue_time": 1}'])
def test_an_unusable_listing_does_not_take_the_one_before_with_it(tmp_path, bad):
    items = read_text(tmp_path, f"JobID|State|Submit\n1|FAILED|{T0}\n{bad}")
    [letter] = only(DeadLetter, items)
    assert letter.reason.startswith("the listing at line 3: ")
    assert list(jobs_in(items)) == ["1"]


def test_several_clusters_keep_their_names_and_their_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "JOBS_IN_MEMORY", 1)
    rows = [("north", 1, ""), ("south", 1, ""), ("north", "1.0", "mem=5"), ("south", "1.0", "mem=7")]
    lines = [f"{cluster}|{job}|COMPLETED|{T0}|{usage}\n" for cluster, job, usage in rows]
    header = "Cluster|JobID|State|Start|TRESUsageInTot\n"
    batches = read_text(tmp_path, header + "".join(lines))
    assert [(batch.cluster, batch.jobs[0].peak_memory_bytes) for batch in batches] == [("north", 5), ("south", 7)]
    assert [batch.cluster for batch in read_text(tmp_path, header + lines[0])] == ["mypool"]


def test_each_clusters_queue_is_counted_apart(tmp_path):
    table = f"JOBID|STATE|SUBMIT_TIME\n1|PENDING|{T0}\n"
    items = read_text(tmp_path, f"CLUSTER: north\n{table}\nCLUSTER: south\n{table}2|PENDING|{T0}\n")
    assert counts_in(items, "queue.jobs", "cluster") == {("north",): 1, ("south",): 2}


def test_a_time_far_ahead_does_not_date_the_listing(tmp_path):
    [batch] = read_text(tmp_path, f"JobID|State|Submit\n1|PENDING|{T0}\n2|PENDING|4000000000\n")
    assert batch.seen_at == T0
