"""`old` is release 0.1.0 and `new` is the current code. Every expected value in this folder comes from `old`."""

import shutil

import pytest

from tests.released import programs
from tests.released.answers import Answers
from tests.released.inputs import Inputs


@pytest.fixture(scope="session")
def old():
    return programs.released()


@pytest.fixture(scope="session")
def new():
    return programs.current()


@pytest.fixture(scope="session")
def inputs(old, shared_data, tmp_path_factory):
    return Inputs(shared_data, old.folder, tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="session")
def old_folder(old, inputs, tmp_path_factory):
    """The release's data folder after one run on all the input. The current code must not open it."""
    folder = tmp_path_factory.mktemp("old-data")
    old.run("run", *inputs.everything, "--data", folder, env=inputs.env)
    return folder


@pytest.fixture
def folder(old_folder, tmp_path):
    """A copy of it for this test."""
    return shutil.copytree(old_folder, tmp_path / "data")


@pytest.fixture(scope="session")
def old_answers(old, old_folder):
    answers = Answers(old, ["--data", old_folder])
    assert {"completed", "failed", "requeued", "pending", "running", "held", "unknown"} <= answers.statuses
    return answers
