import os
import pty
import re
import shlex
import subprocess
import urllib.request
from contextlib import closing

import pytest

from batchscope.query.statistics import query
from batchscope.runtime.settings import Settings
from batchscope.stores.opening import open_store
from tests.support.processes import COMMAND, batchscope


def test_a_folder_of_real_data_is_refused(tmp_path):
    (tmp_path / "batchscope.sqlite").write_text("a site's own results")
    [line] = batchscope("demo", "--data", tmp_path, expect=1).stderr.splitlines()
    assert "--data" in line
    assert (tmp_path / "batchscope.sqlite").read_text() == "a site's own results"


@pytest.mark.slow
def test_the_hints_work_and_a_second_demo_on_a_terminal_serves_one_day(tmp_path):
    data = tmp_path / "the demo"
    first = batchscope("demo", "--data", data)
    assert not first.stderr
    assert "assemble-genome" in first.stdout
    assert "Next time: #SBATCH" in first.stdout
    *hints, last = [shlex.split(line)[1:] for line in first.stdout.splitlines() if "--data" in line]
    assert last == ["serve", "--data", str(data)]
    assert hints
    for hint in hints:
        assert batchscope(*hint).stdout

    ours, theirs = pty.openpty()
    command = [*COMMAND, "demo", "--data", data, "--port", "0"]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as second, os.fdopen(ours) as screen:
        try:
            os.close(theirs)
            os.write(ours, b"\n")
            url = next(found[0] for line in screen if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
            with urllib.request.urlopen(url, timeout=60) as page:
                assert b"synthetic" in page.read()
        finally:
            second.terminate()
        assert second.wait(60) == 0
    with closing(open_store(Settings(data=data))) as store:
        # Thirteen nodes, with a sample in each minute of one day.
        assert sum(row.count for row in query(store, "host.cpu_used_percent")) == 13 * 1440
