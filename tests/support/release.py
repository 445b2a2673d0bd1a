"""Release 0.1.0 as a program, unpacked from git history and run with the current interpreter.

Its answers are the expected values of the tests in `tests/released/`.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import pytest

COMMIT = "128a7f9"
REPOSITORY = Path(__file__).resolve().parents[2]

# PYTHONPATH is for the release's child processes, which would otherwise import the editable install.
LAUNCHER = """\
import os, runpy, sys

root = os.path.dirname(os.path.realpath(__file__))
sys.path.insert(0, root)
os.environ["PYTHONPATH"] = root
import batchscope.schemas

if not os.path.realpath(batchscope.schemas.__file__).startswith(root + os.sep):
    sys.exit(f"the release imported {batchscope.schemas.__file__}, which is not in {root}")
runpy.run_module("batchscope", run_name="__main__")
"""


@cache
def release_folder() -> Path:
    """The release's source tree. All test processes share it, so only read it."""
    parent = Path(tempfile.gettempdir()).resolve() / f"batchscope-releases-{os.getuid()}"
    parent.mkdir(mode=0o700, exist_ok=True)
    assert parent.stat().st_uid == os.getuid(), f"{parent} belongs to another user; set TMPDIR"
    folder = parent / COMMIT
    if not (folder / "launch.py").exists():
        _unpack(folder)
    return folder


def _unpack(folder):
    archive = subprocess.run(["git", "-C", REPOSITORY, "archive", COMMIT], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone lacks the release's commit {COMMIT}; run `git fetch --unshallow`")
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        tree = Path(scratch) / "tree"
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            # Keeps the relative links in batchscope/, which lead to the release's own folders.
            files.extraction_filter = getattr(tarfile, "data_filter", None)
            files.extractall(tree)
        (tree / "launch.py").write_text(LAUNCHER)
        try:
            tree.rename(folder)
        except OSError:
            if not (folder / "launch.py").exists():  # otherwise another test process was first
                raise


def release_program() -> list[str]:
    """The start of a command line: `deployment.start("process", program=release_program())`."""
    return [sys.executable, "-P", str(release_folder() / "launch.py")]


def release(*arguments, env=None, expect=0, cwd=None, stdin=None):
    """Run one of the release's commands to its end, as `processes.batchscope` runs a current one."""
    done = subprocess.run(
        [*release_program(), *map(str, arguments)],
        env={**os.environ, **(env or {})},
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == expect, done.stderr
    return done
