import gzip
import os
import subprocess
import sys

from batchscope.producers.files import paths
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from tests.support.condor import ads_in, only


def read(*places):
    return list(paths.read(places, Settings()))


def test_stdin_and_pipes_give_what_the_files_give(shared_data, tmp_path):
    queue, slots = shared_data / "condor/queue.xml", shared_data / "condor/startd.long"
    run = f"{sys.executable} -m batchscope run --print"
    script = f"{run} {queue} {slots} --data a | sort >files; {run} - <(cat {slots}) --data b | sort >pipes"
    subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], input=gzip.compress(queue.read_bytes()), cwd=tmp_path, check=True
    )
    points = (tmp_path / "pipes").read_text()
    assert ".jobs." in points and ".slots." in points
    assert points == (tmp_path / "files").read_text()


def test_other_files_in_a_folder_get_one_line_and_no_refusal(shared_data, tmp_path, caplog):
    (tmp_path / "queue").symlink_to(shared_data / "condor/queue.new")
    (tmp_path / "notes.txt").write_text("Call the vendor.\n")
    os.mkfifo(tmp_path / "pipe")
    with caplog.at_level("INFO", "batchscope"):
        items = read(tmp_path)
    assert (len(ads_in(items)), only(DeadLetter, items)) == (63, [])
    assert caplog.messages == [f"{tmp_path}: passed over other files: notes.txt, pipe."]


def test_a_named_file_or_folder_with_nothing_to_read_is_refused(tmp_path):
    assert "the folder is empty" in str(*read(tmp_path))
    (notes := tmp_path / "notes.txt").touch()
    assert "notes.txt: it is empty" in str(*read(notes))
    notes.write_text("Call the vendor.\n")
    assert "notes.txt: it is not HTCondor ads" in str(*read(notes))
    assert "nothing in the folder is HTCondor ads" in str(*read(tmp_path))


def test_saved_slurm_listings_are_of_the_kind_slurm(shared_data):
    listing = shared_data / "slurm/cli/squeue-format.finished.txt"
    items = list(paths.read([listing], Settings(), ["slurm"]))
    assert items and not only(DeadLetter, items)
    assert "batchscope produce slurm" in str(*paths.read([listing], Settings(), ["condor"]))
