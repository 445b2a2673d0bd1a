import subprocess
import sys


def test_the_captures_load_on_a_machine_whose_clock_is_behind_them(tmp_path):
    script = """
import pathlib, sys, time
time.time = lambda: 1e9
from batchscope.cli.demo import SAMPLES
from batchscope.demo import captures
print(captures.load(SAMPLES, pathlib.Path(sys.argv[1])))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "[]\n"
