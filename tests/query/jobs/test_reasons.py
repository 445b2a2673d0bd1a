import pytest

from batchscope.query.jobs.reasons import why
from batchscope.schemas.job import Job


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"status": "pending", "pending_reason": "Priority"}, "higher priority"),
        ({"status": "pending", "pending_reason": "ReqNodeNotAvail, Reserved for maintenance"}, "down or reserved"),
        ({"status": "pending", "pending_reason": "QOSMaxCpuPerJobLimit"}, "will not start"),
        ({"status": "pending", "pending_reason": "AssocGrpCpuLimit"}, "user or account has been reached"),
        ({"status": "pending", "pending_reason": "SomethingNew"}, "SomethingNew"),
        ({"status": "failed", "exit_signal": 125}, "more memory than it had"),
        ({"status": "out_of_memory", "exit_signal": 125, "failed_step": "2"}, "than it had. Step 2 failed."),
        ({"status": "failed", "exit_signal": 11}, "SIGSEGV"),
        ({"status": "failed", "exit_code": 137}, "SIGKILL"),
        ({"status": "failed", "exit_code": 127, "failed_step": "batch"}, "cannot find. The batch script failed."),
        ({"status": "failed", "exit_code": 3}, "code 3."),
        ({"status": "completed", "failed_step": "0"}, "Step 0 failed."),
    ],
)
def test_words(fields, words):
    assert words in why(Job("c", "7", "slurm", **fields))


@pytest.mark.parametrize("status", ["running", "completed"])
def test_nothing_is_said_of_a_job_that_goes_well(status):
    assert why(Job("c", "7", "slurm", status, exit_code=0)) is None
