import pytest

from batchscope.demo.folder import emptied
from batchscope.runtime.database import STORE_FILE, folder_lock
from batchscope.schemas.errors import BatchscopeError


def run_demo(folder):
    with emptied(folder):
        assert not (folder / STORE_FILE).exists()
        (folder / STORE_FILE).write_text("the demo's")


def test_only_an_earlier_demos_store_is_removed(tmp_path):
    (tmp_path / "notes").write_text("mine")
    run_demo(tmp_path)
    run_demo(tmp_path)
    assert (tmp_path / "notes").read_text() == "mine"


def test_an_interrupted_demo_can_be_run_again(tmp_path):
    with pytest.raises(KeyboardInterrupt), emptied(tmp_path):
        (tmp_path / STORE_FILE).write_text("half")
        raise KeyboardInterrupt
    run_demo(tmp_path)


@pytest.mark.parametrize("after_a_demo", [False, True])
def test_a_store_with_other_data_is_kept(tmp_path, after_a_demo):
    if after_a_demo:
        run_demo(tmp_path)
    (tmp_path / STORE_FILE).write_text("a site's own results")
    with pytest.raises(BatchscopeError, match="the demo did not put there"):
        run_demo(tmp_path)
    assert (tmp_path / STORE_FILE).read_text() == "a site's own results"


def test_a_folder_in_use_is_kept(tmp_path):
    run_demo(tmp_path)
    with folder_lock(tmp_path, "a run"), pytest.raises(BatchscopeError, match="is using it"):
        run_demo(tmp_path)
    assert (tmp_path / STORE_FILE).exists()
