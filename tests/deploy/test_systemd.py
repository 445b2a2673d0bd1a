import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.packaging import ROOT, parse, succeed

UNITS = sorted((ROOT / "deploy/systemd").glob("*.service"))
PROGRAM = "/opt/batchscope/bin/batchscope"


def test_systemd_finds_nothing_wrong(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    installed = Path(sys.executable).with_name("batchscope")
    for unit in UNITS:
        (tmp_path / unit.name).write_text(unit.read_text().replace(PROGRAM, str(installed)))

    # A misspelt key is only a warning.
    assert "batchscope-" not in succeed("systemd-analyze", "verify", *tmp_path.iterdir()).stderr


@pytest.mark.parametrize("unit", [unit for unit in UNITS if PROGRAM in unit.read_text()], ids=lambda unit: unit.stem)
def test_the_command_line_accepts_the_unit(unit):
    text = unit.read_text()
    [command] = re.findall(rf"(?m)^ExecStart={PROGRAM} (.*)", text)

    parse(command.split(), dict.fromkeys(re.findall(r"(?m)^Environment=(\w+)=", text), "1"))

    documented = (ROOT / "docs/settings.md").read_text()
    assert [name for name in re.findall(r"BATCHSCOPE_(\w+)", text) if f"`{name.lower()}`" not in documented] == []
