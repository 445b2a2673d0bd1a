import shutil

from batchscope.producers.files import paths
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from tests.support.condor import drain, only
from tests.support.history import ids_in


def test_an_event_log_is_named_and_the_message_says_what_to_give(shared_data):
    (refused,) = drain(paths.read([shared_data / "job-faults/condor-event-log.log"], Settings()))
    assert "event log" in str(refused) and "`condor_history -long`" in str(refused)


def test_an_event_log_in_a_folder_is_passed_over(shared_data, tmp_path):
    for name in ("condor-event-log.log", "condor-gpu-usage.long"):
        shutil.copy(shared_data / "job-faults" / name, tmp_path)
    items = drain(paths.read([tmp_path], Settings()))
    assert (ids_in(items), only(DeadLetter, items)) == (["207.0"], [])
