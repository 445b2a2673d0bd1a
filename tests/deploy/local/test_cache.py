import os
import tempfile
from pathlib import Path

import pytest

from deploy.local import Unavailable, cache


@pytest.fixture
def folder(monkeypatch):
    # Not tmp_path, which only its owner can enter.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        Path(name).chmod(0o755)
        monkeypatch.setenv(cache.VARIABLE, name)
        yield Path(name)


def test_a_recipe_is_installed_once_and_a_changed_one_again(folder):
    installed = []
    first = cache.provide("thing", "1.0", installed.append)
    assert cache.provide("thing", "1.0", installed.append) == first
    second = cache.provide("thing", "2.0", installed.append)
    assert installed == [first, second]
    assert first != second


def test_a_failed_install_gives_the_reason_and_is_redone_from_nothing(folder):
    def fail_halfway(target):
        (target / "half").touch()
        cache.run_step(["sh", "-c", "echo no network; exit 3"])

    with pytest.raises(Unavailable, match="cannot install thing: sh exited with 3: no network"):
        cache.provide("thing", "1.0", fail_halfway)
    assert not (cache.provide("thing", "1.0", lambda target: None) / "half").exists()


def test_a_cache_that_others_can_write_to_is_refused(folder):
    folder.chmod(0o1777)
    with pytest.raises(Unavailable, match="other users can write"):
        cache.root()


def test_a_cache_that_another_user_made_is_refused(folder, monkeypatch):
    if os.geteuid() == 0:
        os.chown(folder, 12345, 12345)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(Unavailable, match="belongs to another user"):
        cache.root()
