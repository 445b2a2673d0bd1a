import gzip

import pytest
from msgspec import structs

from batchscope.producers.files import paths
from batchscope.runtime.settings import Settings
from tests.support.rocm import events_of, write_workload

RENAMES = {
    "extension": lambda name: name.replace(".csv", ".CSV"),
    "only roofline": lambda name: name.replace("roofline.csv", "roofline.CSV"),
    "gzipped": lambda name: name.replace(".csv", ".Csv.GZ"),
    "whole name": lambda name: name if name.startswith("results_") else name.swapcase(),
}


def contents(folder):
    *chunks, last = paths.read([folder], Settings())
    return last.content_hash, structs.replace(last.manifest, clock=""), [sorted(chunk.counters) for chunk in chunks]


@pytest.mark.parametrize("rename", RENAMES)
@pytest.mark.parametrize("capture", ["mi200-vcopy", "mi350-per-pass-sample", "rocprofv3-kernel-trace"])
def test_case_of_the_names_changes_nothing(shared_data, tmp_path, capture, rename):
    folder = shared_data / "rocm" / capture
    for path in folder.glob("*.csv"):
        data = path.read_bytes()
        (tmp_path / RENAMES[rename](path.name)).write_bytes(gzip.compress(data, 1) if rename == "gzipped" else data)
    assert contents(tmp_path) == contents(folder)


def test_name_that_the_profiler_wrote_goes_before_another_spelling(tmp_path):
    write_workload(tmp_path, [("a", 0, 1, 2)])
    for name, bandwidth in (("roofline.CSV", 1), ("roofline.csv", 2), ("Roofline.csv", 3)):
        (tmp_path / name).write_text(f"HBMBw\n{bandwidth}\n")
    assert events_of(tmp_path)[-1].manifest.ceilings == [{"HBMBw": 2}]


def test_ceilings_that_are_named_alone_are_refused_with_the_fix(tmp_path):
    (tmp_path / "roofline.CSV").write_text("HBMBw\n1\n")
    (letter,) = paths.read([tmp_path / "roofline.CSV"], Settings())
    assert "one file of a ROCm workload. Name its folder." in str(letter)
