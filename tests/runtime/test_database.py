import pytest

from batchscope.runtime import database
from batchscope.schemas.errors import BatchscopeError


def test_a_file_from_a_newer_release_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "a.sqlite"
    database.connect(path).execute("PRAGMA user_version = 99")
    for _ in range(2):
        with pytest.raises(BatchscopeError, match=r"format 99.*Upgrade batchscope"):
            database.connect(path)


def test_a_folder_admits_one_writer_at_a_time(tmp_path):
    with database.folder_lock(tmp_path, "a rival"), pytest.raises(BatchscopeError, match="a rival is using it"):
        database.folder_lock(tmp_path, "a rival").__enter__()
    with database.folder_lock(tmp_path, "a rival"):
        pass
