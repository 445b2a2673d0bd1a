"""The table of sinks."""

import subprocess
import sys

from batchscope.consumers import sinks
from batchscope.runtime.settings import Settings


def test_a_row_is_chosen_by_the_setting_of_its_name():
    for sink in sinks.ALL:
        assert sinks.configured(Settings(**{sink.name: "somewhere"})) == [sink]


def test_the_commands_are_made_without_loading_a_sink():
    script = "import sys, batchscope.cli.main as cli; cli.application(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "batchscope.consumers.sinks" in loaded
    assert not loaded & {"numpy", "msgspec", "confluent_kafka", "httpx"}
