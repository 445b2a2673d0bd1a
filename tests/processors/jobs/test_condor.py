"""Facts of HTCondor jobs. Expected values are those of the README beside the files, or plain arithmetic."""

import json

import pytest
from msgspec import structs

from batchscope.processors.jobs import condor
from batchscope.producers.condor import files, headers
from batchscope.producers.condor.classads import ClassAd, expression
from batchscope.runtime.settings import Settings
from batchscope.schemas.history import HistoryBatch
from batchscope.schemas.samples import SampleBatch
from tests.support.condor import ads_in, drain, only
from tests.support.history import T0, bodies_of, ended, items_of

MIB = 2**20
START = T0 + 100
DEFAULT_MEMORY = expression("ifthenelse(MemoryUsage =!= undefined,MemoryUsage,(ImageSize + 1023) / 1024)")
REMOVED = {"JobStatus": 3, "ExitCode": None, "CommittedTime": 0, "CompletionDate": 0}
# An evicted run of 600 s, and then one of 3,000 s.
TWO_RUNS = {"NumJobStarts": 2, "JobCurrentStartDate": START + 600, "LastRemoteWallClockTime": 3000.0}
MEMORY_HOLD = {"LastHoldReasonCode": 34, "LastHoldReason": "over the memory limit"}


def facts_in(items):
    history = [condor.of_history("c", ad) for batch in only(HistoryBatch, items) for ad in batch.ads]
    return history + [condor.of_queue("c", ad) for ad in ads_in(items)]


def fact_of(**changes):
    (fact,) = facts_in(items_of(ended(**changes)))
    return fact


def queued(**changes):
    ad = ended(**{"JobCurrentStartDate": START, "CommittedTime": 0, "CompletionDate": None} | changes)
    return headers.job(ClassAd(ad), "s", T0 + 9000)


def assert_has(fact, **expected):
    assert {name: getattr(fact, name) for name in expected} == expected


def sampled(items):
    sums = {}
    for series in (series for batch in only(SampleBatch, items) for series in batch.series):
        for name, values in series.values.items():
            sums[name] = sums.get(name, 0) + sum(value for value in values if value == value)
    return {name: value for name, value in sums.items() if value}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("whole-node", {"cores": 32, "gpus": 4, "memory_bytes": 128_000 * MIB, "request_cpus": 1}),
        ("startd-history", {"wall_seconds": 3600, "badput_seconds": 0, "cpu_seconds": 3420}),
        ("gpu-usage", {"gpus": 1, "gpu_seconds": 72}),
        ("held-after-run", {"wall_seconds": 3600, "badput_seconds": 3600, "cores": 4, "cpu_seconds": 7200}),
        ("no-wall-clock", {"wall_seconds": 3600, "badput_seconds": 0}),
    ],
)
def test_files_in_the_shape_of_published_ones(shared_data, name, expected):
    (fact,) = facts_in(drain(files.read([shared_data / f"job-faults/condor-{name}.long"], Settings())))
    assert_has(fact, **expected)


def test_a_routed_job_counts_once(shared_data):
    items = drain(files.read([shared_data / "job-faults/condor-routed-pair.long"], Settings()))
    mirror, copy = facts_in(items)
    assert_has(mirror, universe="routed", cores=None, memory_bytes=None, badput_seconds=None)
    assert_has(copy, universe="vanilla", cores=1, badput_seconds=0)
    assert sampled(items) == {"history.completed_jobs": 1, "history.core_seconds": 3600, "history.cpu_seconds": 3420}


@pytest.mark.parametrize("universe", [7, 12])
def test_a_job_on_the_schedds_machine_holds_nothing(universe):
    ad = ended(JobUniverse=universe, RequestGPUs=1, CommittedTime=0)
    assert_has(*facts_in(items_of(ad)), cores=None, gpus=None, memory_bytes=None, badput_seconds=None)
    assert sampled(items_of(ad)) == {"history.completed_jobs": 1}
    assert not bodies_of(ad)[0].keys() & {"core_hours", "cpu_efficiency", "wasted_core_hours"}


@pytest.mark.parametrize(
    ("changes", "badput"),
    [
        ({"JobUniverse": 9, "CommittedTime": 0}, 0),
        ({"JobUniverse": 9, "CommittedTime": None}, 0),
        ({"NumJobStarts": 1, "CommittedTime": 3598}, 0),
        (TWO_RUNS | {"CommittedTime": 3000}, 600),
        (TWO_RUNS | {"CommittedTime": 0}, 600),
        ({"StarterExitStatus": 0, "CommittedTime": 0, "BadputCausedByPreemption": True}, 3600),
        (REMOVED | {"LastJobStatus": 2}, 0),
        (REMOVED | {"JobCurrentStartDate": START}, 0),
        (REMOVED | {"JobCurrentStartDate": START, "EnteredCurrentStatus": T0 + 90_000}, 3600),
        (REMOVED | TWO_RUNS | {"LastJobStatus": 2}, 600),
        (REMOVED | TWO_RUNS | {"LastJobStatus": 1}, 3600),
        (REMOVED | {"LastJobStatus": 5}, 3600),
        (REMOVED | MEMORY_HOLD, 3600),
        (REMOVED | {"LastJobStatus": 2, "NumJobStarts": 2}, None),
    ],
)
def test_badput_is_what_the_system_threw_away(changes, badput):
    assert fact_of(**changes).badput_seconds == badput
    assert sampled(items_of(ended(**changes))).get("history.badput_core_seconds", 0) == 2 * (badput or 0)


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"LastJobStatus": 5}, 34),
        ({"LastJobStatus": 1}, 34),
        (TWO_RUNS | {"LastJobStatus": 2}, None),
        (TWO_RUNS | {"LastJobStatus": 1}, None),
        ({"LastJobStatus": 5, "LastHoldReasonCode": 1, "VacateReasonCode": 1011}, None),
        ({"LastJobStatus": 5, "JobStartDate": None, "RemoteWallClockTime": 0}, None),
    ],
)
def test_a_removed_job_keeps_only_the_hold_that_ended_its_last_run(changes, code):
    assert_has(fact_of(**REMOVED | MEMORY_HOLD | changes), hold_code=code, hold_reason=code and "over the memory limit")


@pytest.mark.parametrize(
    ("changes", "status", "badput"),
    [
        ({"ExitCode": 0}, "completed", 0),
        ({"ExitBySignal": True, "ExitSignal": 11}, "failed", 0),
        ({"VacateReasonCode": 1023}, "interrupted", 0),
        ({"VacateReasonCode": 0}, "interrupted", None),
        ({"VacateReasonCode": 1011}, "interrupted", 600),
        ({"VacateReasonCode": 1011, "ExitCode": 1, "LastVacateTime": START + 600}, "interrupted", 600),
        ({"VacateReasonCode": 34}, "held", 600),
        ({"VacateReasonCode": 1009, "HoldReasonCode": 3}, "held", 600),
    ],
)
def test_how_an_epoch_ended(changes, status, badput):
    epoch = {"JobStatus": 2, "JobCurrentStartDate": START, "EpochWriteDate": START + 600, "ExitCode": None}
    assert_has(fact_of(**epoch | changes), status=status, badput_seconds=badput)


@pytest.mark.parametrize("nodes", [{"MaxHosts": 5}, {"MaxHosts": 1, "AllRemoteHosts": "a,b,c,d,e"}])
def test_a_parallel_job_holds_all_its_nodes(nodes):
    load = {"RemoteWallClockTime": 10_800, "RemoteUserCpu": 200_000, "CumulativeRemoteUserCpu": 40_000}
    ad = ended(JobUniverse=11, RequestCpus=4, **nodes, **load)
    (fact,) = facts_in(items_of(ad))
    assert_has(fact, cores=20, node_count=5, memory_bytes=5000 * MIB, cpu_seconds=200_600, peak_memory_bytes=None)
    assert sampled(items_of(ad))["history.core_seconds"] == 60 * 3600


def test_the_other_procs_of_a_running_parallel_job_hold_nothing():
    ad = queued(JobStatus=2, JobUniverse=11, ProcId=1, MaxHosts=2, AllRemoteHosts="a,b,c", JobCurrentStartDate=None)
    assert condor.of_queue("c", ad).cores is None


def test_the_default_memory_request_is_no_request_once_the_job_has_run():
    fact = fact_of(RequestMemory=DEFAULT_MEMORY, MemoryUsage=300, MemoryProvisioned=6144)
    assert_has(fact, request_memory_bytes=None, memory_bytes=6144 * MIB)
    assert fact_of(RequestMemory=DEFAULT_MEMORY, MemoryUsage=300).memory_bytes is None


def test_gpu_use_is_summed_over_the_gpus_and_speaks_for_one_run_only():
    assert fact_of(RequestGPUs=4, GPUsAverageUsage=3.0).gpu_seconds == 3 * 3600
    assert fact_of(RequestGPUs=4, GPUsAverageUsage=3.0, **TWO_RUNS).gpu_seconds is None


def test_names_and_limits():
    fact = fact_of(
        AccountingGroup="group_cms.prod.ann",
        JobBatchName="scan",
        DAGManJobId=12,
        DAGNodeName="A",
        AllowedJobDuration=60,
    )
    assert_has(
        fact, account="cms.prod", name="scan", dag="12.0@s", dag_node="A", array_job="1@s", time_limit_seconds=60
    )


def test_a_running_job_has_the_time_of_its_ended_runs():
    ad = queued(JobStatus=2, NumJobStarts=2, JobCurrentStartDate=T0 + 8000, CumulativeRemoteUserCpu=5000.0)
    fact = condor.of_queue("c", ad)
    assert_has(fact, wall_seconds=3600, badput_seconds=3600, cpu_seconds=5000, cpu_is_partial=True)
    assert_has(fact, first_started_at=START, started_at=T0 + 8000, queue_wait_seconds=100)


def test_a_header_of_the_first_release_gives_the_corrected_facts():
    (batch,) = only(HistoryBatch, items_of(ended(**REMOVED, LastJobStatus=2, CpusProvisioned=8)))
    released = structs.replace(batch.ads[0], cores=2, badput_seconds=3600)
    assert_has(condor.of_history("c", released), cores=8, badput_seconds=0)


@pytest.mark.parametrize("odd", ["text", -1, 10**40, 1e308, [1], {"a": 1}, True])
def test_an_attribute_of_any_type_costs_only_its_own_figure(odd):
    (batch,) = only(HistoryBatch, items_of(ended(**REMOVED)))
    for name in (field.encode_name for field in structs.fields(condor.Details)):
        for changes in ({}, {"run": 0}, {"status": "completed", "universe": 11}):
            ad = structs.replace(batch.ads[0], classad=json.dumps(ended(**{name: odd})), **changes)
            assert 0 <= (condor.of_history("c", ad).badput_seconds or 0) <= 3600
