"""A copy of the current source that plays a newer release, with one more metric and one more field in `samples`."""

import json
import shutil
import sys
from pathlib import Path

from tests.support.release import LAUNCHER, REPOSITORY

NEW_METRIC = "task.swap_bytes"


def newer_program(folder: Path) -> list[str]:
    """The start of a command line, as `release_program` gives."""
    package = folder / "batchscope"
    shutil.copytree(REPOSITORY / "batchscope", package)
    (folder / "launch.py").write_text(LAUNCHER)

    schema = package / "schemas/avro/samples.avsc"
    definition = json.loads(schema.read_text())
    definition["fields"].append({"name": "note", "type": "string", "default": ""})
    schema.write_text(json.dumps(definition))
    with (package / "schemas/samples.py").open("a") as source:
        source.write('SampleBatch.note = ""\n')
    with (package / "schemas/catalogue/__init__.py").open("a") as source:
        source.write(f'FAMILIES["task"].metrics["{NEW_METRIC}"] = Metric("{NEW_METRIC}", "gauge", "bytes", "Swap")\n')
    return [sys.executable, "-P", str(folder / "launch.py")]
