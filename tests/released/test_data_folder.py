"""A data folder that the release wrote gives the release's answers, before and after the current code writes to it."""

import hashlib

import pytest

from tests.released.answers import Answers

pytestmark = pytest.mark.slow


def digest(folder):
    """Of the store, with any transactions that are still in its log."""
    files = [folder / "batchscope.sqlite", *folder.glob("batchscope.sqlite-wal")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def test_commands_that_only_read_answer_whole_and_leave_the_store_as_it_is(new, folder, old_answers):
    before = digest(folder)
    old_answers.assert_given_by(new, ["--data", folder])
    assert digest(folder) == before


def test_a_run_on_input_that_the_folder_already_has_changes_no_answer(new, folder, inputs, old_answers):
    new.run("run", inputs.parts[0]["slurm"][-1], "--data", folder)
    old_answers.assert_given_by(new, ["--data", folder])


def test_a_run_completes_the_jobs_and_minutes_that_the_release_began(old, new, inputs, old_answers, tmp_path):
    old.run("run", *inputs.paths(0, 1), "--data", tmp_path, env=inputs.env)
    new.run("run", *inputs.paths(2), "--data", tmp_path)
    old_answers.assert_given_by(new, ["--data", tmp_path])


def test_a_new_folder_gives_the_releases_answers_to_the_same_input(new, inputs, old_answers, tmp_path):
    new.run("run", *inputs.everything, "--data", tmp_path, env=inputs.env)
    old_answers.assert_given_by(new, ["--data", tmp_path])


def test_the_demos_folder_answers_whole_before_and_after_a_run(old, new, tmp_path):
    store = ["--data", tmp_path]
    old.run("demo", *store, stdin="")
    answers, before = Answers(old, store, period="1d"), digest(tmp_path)
    answers.assert_given_by(new, store)
    assert digest(tmp_path) == before

    new.run("run", old.folder / "batchscope/samples/slurm", *store)
    answers.assert_given_by(new, store)
