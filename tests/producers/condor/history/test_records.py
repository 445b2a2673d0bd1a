import pytest

from batchscope.producers.condor.classads import ClassAd, expression
from batchscope.producers.condor.history import records
from batchscope.schemas import codec, topics
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.history import HistoryBatch
from batchscope.schemas.samples import SampleBatch
from tests.support.condor import only
from tests.support.history import T0, bodies_of, ended, ids_in, items_of


def test_derived_fields_of_a_known_load():
    (body,) = bodies_of(ended(CommittedTime=2700))
    expected = {
        "status": "completed",
        "universe": "vanilla",
        "queue_wait_seconds": 100,
        "core_hours": 2,
        "cpu_efficiency": 0.5,
        "memory_efficiency": 0.25,
        "badput_core_hours": 0.5,
        "wasted_core_hours": 0.5 + 1.5 / 2,
    }
    assert {name: body[name] for name in expected} == expected


def test_a_job_that_never_ran_has_no_ratios():
    never = {"JobStartDate": None, "RemoteWallClockTime": 0.0, "ResidentSetSize_RAW": None, "DiskUsage": 45}
    (body,) = bodies_of(ended(JobStatus=3, **never))
    assert not body.keys() & {"queue_wait_seconds", "cpu_efficiency", "memory_efficiency", "peak_disk_bytes"}


@pytest.mark.parametrize(("status", "date"), [(3, 0), (3, -1), (4, None)])
def test_without_a_completion_date_a_job_is_dated_by_its_status(status, date):
    """github.com/dmwm/cms-htcondor-es/pull/68 and /87"""
    assert bodies_of(ended(JobStatus=status, CompletionDate=date))[0]["ended_at"] == T0 + 3701


def test_a_request_that_is_an_expression_is_stored_as_its_number():
    """github.com/dmwm/cms-htcondor-es/pull/170"""
    (body,) = bodies_of(ended(RequestMemory=expression("ifThenElse(Used =!= undefined, Used * 2, 1)"), Used=300))
    assert body["request_memory_bytes"] == 600 * 2**20


def test_a_missing_request_counts_as_one_core_and_text_in_a_number_is_left_out():
    """github.com/dmwm/cms-htcondor-es/pull/20"""
    (body,) = bodies_of(ended(RequestCpus=None, RequestMemory="Unknown"))
    assert body["core_hours"] == 1
    assert not body.keys() & {"request_cpus", "request_memory_bytes", "memory_efficiency"}


def test_a_queued_job_is_not_history_even_when_complete():
    assert records.is_finished(ClassAd(ended()))
    assert not records.is_finished(ClassAd(ended(ServerTime=T0)))


def test_a_job_cannot_hide_by_posing_as_an_epoch_record():
    assert ids_in(items_of(ended(EpochAdType="SPAWN", EpochWriteDate=T0))) == ["1.0"]


def test_records_with_no_time_or_a_wild_one_cost_only_themselves():
    items = items_of(ended(1), ended(2, CompletionDate=None, EnteredCurrentStatus=None), ended(3, CompletionDate=2**32))
    assert ids_in(items) == ["1.0", "3.0"]
    assert "passed over 1 record" in str(*only(DeadLetter, items))
    (batch,) = only(SampleBatch, items)
    codec.check(batch, "")
    assert len(batch.series) == 1


def test_every_batch_fits_a_message_and_survives_avro():
    batches = only(HistoryBatch, items_of(*(ended(number, Note="語" * 30_000) for number in range(20))))
    assert len(ids_in(batches)) == 20
    for batch in batches:
        assert len(message := codec.encode(batch)) < 900_000
        assert codec.decode(topics.HISTORY, message, "") == batch
