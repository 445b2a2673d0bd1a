"""Installs that are not this checkout's own. They reach the package index, as any install does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
PINS = ("--constraints", ROOT / "requirements.lock")


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def assert_demo_works(folder):
    done = run(folder / "venv/bin/batchscope", "demo", cwd=folder)
    # The capture has 1 completed, 11 held, 31 idle and 20 running jobs.
    assert ["1", "11", "31", "20"] in [line.split() for line in done.stdout.splitlines()]
    assert "assemble-genome" in done.stdout
    return done


@pytest.fixture
def repository(tmp_path):
    """The working tree as one commit."""
    copy = tmp_path / "repository"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    run("git", "init", cwd=copy)
    run("git", "add", "--all", cwd=copy)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "--message=test", cwd=copy)
    return copy


def test_a_wheel_built_from_the_sdist_runs_the_demo_with_and_without_htcondor(repository, tmp_path):
    run(UV, "build", "--out-dir", tmp_path / "dist", cwd=repository)
    shutil.rmtree(repository)
    run(UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    run(UV, "pip", "install", "--python", "venv", *PINS, *tmp_path.glob("dist/*.whl"), cwd=tmp_path)
    assert not assert_demo_works(tmp_path).stderr

    run(UV, "pip", "uninstall", "--python", "venv", "htcondor", cwd=tmp_path)
    [notice] = assert_demo_works(tmp_path).stderr.splitlines()
    assert "htcondor" in notice


def test_pip_installs_from_a_git_url(repository, tmp_path):
    run(UV, "venv", "--seed", "--python", sys.executable, "venv", cwd=tmp_path)
    # The dependencies come through uv only because that is ten times as quick.
    run(UV, "pip", "install", "--python", "venv", *PINS, "--requirements", ROOT / "pyproject.toml", cwd=tmp_path)
    run(tmp_path / "venv/bin/pip", "install", f"git+file://{repository}", cwd=tmp_path)
    shutil.rmtree(repository)
    assert_demo_works(tmp_path)
