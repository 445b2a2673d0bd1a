import contextlib
import os
import pty
import subprocess

from tests.support.processes import COMMAND, batchscope
from tests.support.rocm import write_workload


def test_bar_shows_only_on_a_terminal(tmp_path):
    folder = write_workload(tmp_path / "copy", [("a", 0, 1, 2), ("a", 0, 3, 4)])
    arguments = ["run", folder, "--data", tmp_path / "data", "--name", "[mine]"]
    assert "2/2" not in batchscope(*arguments).stderr
    screen, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=terminal, env=env) as process:
        os.close(terminal)
        # Linux ends a closed terminal with an error.
        with os.fdopen(screen, "rb", buffering=0) as lines, contextlib.suppress(OSError):
            while text := lines.read(4096):
                shown += text
        assert process.stdout.read() == b""
    assert b"[mine]" in shown
    assert b"2/2" in shown
