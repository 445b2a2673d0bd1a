"""No engine builds the image here, so its install step is run on a copy of the build context."""

import os
import re
import shutil
import sys
from importlib.metadata import distributions

import pytest

from tests.support.packaging import ROOT, succeed

VENV = "/opt/batchscope"


def copy_context(folder):
    """What .dockerignore lets through. Links stay links, as with COPY."""
    folder.mkdir()
    for name in re.findall(r"(?m)^!(.+)", (ROOT / ".dockerignore").read_text()):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)


def canonical(name):
    return re.sub(r"[_.]", "-", name.lower())


@pytest.mark.slow
def test_the_install_step_gives_a_pinned_program_that_needs_no_source(tmp_path):
    base, source, venv = tmp_path / "base", tmp_path / "source", tmp_path / "venv"
    copy_context(source)
    succeed(sys.executable, "-m", "venv", base)
    step = re.search(r"(?m)^RUN (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""))[1]
    env = {**os.environ, "PATH": f"{base / 'bin'}{os.pathsep}{os.environ['PATH']}"}

    succeed("sh", "-c", step.replace(VENV, str(venv)), cwd=source, env=env)
    shutil.rmtree(source)

    [packages] = venv.glob("lib/*/site-packages")
    installed = {f"{canonical(found.name)}=={found.version}" for found in distributions(path=[str(packages)])}
    pinned = set(re.findall(r"(?m)^[\w.-]+==\S+", (ROOT / "requirements.lock").read_text()))
    assert [name.split("==")[0] for name in installed - pinned] == ["batchscope"]
    assert not any(name.startswith("pytest==") for name in installed)

    succeed(venv / "bin/python", "-c", "import batchscope.processors.worker.app, batchscope.web.server", cwd=tmp_path)
    program = venv / "bin/batchscope"
    succeed(program, "run", packages / "batchscope/samples/slurm", cwd=tmp_path)
    assert " MiB" in succeed(program, "query", "task.rss_bytes", cwd=tmp_path).stdout
